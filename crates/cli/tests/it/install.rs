//! `toolweir install`.
