//! `toolweir new`.
