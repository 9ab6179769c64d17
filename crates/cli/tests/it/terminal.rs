//! The commands at a terminal.
