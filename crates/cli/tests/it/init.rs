//! `toolweir init`.
