//! `toolweir audit`.
