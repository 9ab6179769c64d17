//! Reducing text to the form that search compares.
//!
//! Folded text is stored beside each note, so a change here needs a migration.

use unicode_normalization::UnicodeNormalization;

/// Lowercases `text`, and takes off the accents that people leave out when they search.
///
/// Marks that make another letter altogether, such as Devanagari vowels and Japanese voicing,
/// stay. Nothing is split into words, so scripts without spaces need no dictionary.
pub(crate) fn fold(text: &str) -> String {
    let spaced = |c: char| if c.is_control() || c.is_whitespace() { ' ' } else { c };
    if text.is_ascii() {
        return text.bytes().map(|byte| spaced(byte.to_ascii_lowercase().into())).collect();
    }
    let mut folded = String::with_capacity(text.len());
    // Decomposed, an acute accent that was typed for an apostrophe would leave only a space.
    let letters = text.chars().map(|c| if c == '´' { '\'' } else { c });
    for letter in letters.nfkd().flat_map(char::to_lowercase).filter(|c| !is_ignored(*c)).nfc() {
        match plain_spelling(letter) {
            Some(plain) => folded.push_str(plain),
            None => folded.push(spaced(letter)),
        }
    }
    folded
}

fn is_ignored(mark: char) -> bool {
    matches!(mark,
        // The accents of Latin, Greek and Cyrillic.
        '\u{300}'..='\u{36F}' | '\u{1AB0}'..='\u{1AFF}' | '\u{1DC0}'..='\u{1DFF}' | '\u{FE20}'..='\u{FE2F}'
        // Hebrew and Arabic vowel points, and the Arabic stretch.
        | '\u{591}'..='\u{5BD}' | '\u{5BF}' | '\u{5C1}' | '\u{5C2}' | '\u{5C7}'
        | '\u{640}' | '\u{64B}'..='\u{65F}' | '\u{670}'
        // The Devanagari nukta.
        | '\u{93C}'
        // What cannot be seen: soft hyphens, joiners and variation selectors.
        | '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}'
    )
}

/// Letters and marks that Unicode does not decompose.
fn plain_spelling(letter: char) -> Option<&'static str> {
    Some(match letter {
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ł' => "l",
        'ø' => "o",
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'ς' => "σ",
        '‘' | '’' => "'",
        '“' | '”' => "\"",
        '‐' | '‒' | '–' | '—' | '−' => "-",
        // Persian keyboards have their own forms of these Arabic letters, and both have digits.
        'ک' => "ك",
        'ی' => "ي",
        '٠'..='٩' => digit(letter, '٠'),
        '۰'..='۹' => digit(letter, '۰'),
        _ => return None,
    })
}

fn digit(letter: char, zero: char) -> &'static str {
    let value = letter as usize - zero as usize;
    &"0123456789"[value..=value]
}
