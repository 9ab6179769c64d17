//! The dated revisions of the protocol.

/// A revision of the protocol. Later ones compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Revision {
    /// 2024-11-05.
    V2024_11_05,
    /// 2025-03-26, the only one with batches.
    V2025_03_26,
    /// 2025-06-18.
    V2025_06_18,
    /// 2025-11-25, the last that opens with `initialize`.
    V2025_11_25,
    /// 2026-07-28, in which each request stands alone.
    V2026_07_28,
}

impl Revision {
    /// The revision that the core speaks.
    pub const MODERN: Self = Self::V2026_07_28;

    /// Reads a revision's date.
    #[inline]
    pub fn parse(date: impl AsRef<[u8]>) -> Option<Self> {
        use Revision::*;
        [V2026_07_28, V2025_11_25, V2025_06_18, V2025_03_26, V2024_11_05]
            .into_iter()
            .find(|revision| revision.as_str().as_bytes() == date.as_ref())
    }

    /// The revision's date, as the wire spells it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }
}

impl std::fmt::Display for Revision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}
