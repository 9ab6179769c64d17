//! What `check` says of a wrong config or a failing backend.
