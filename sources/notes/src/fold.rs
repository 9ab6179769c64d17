//! Reducing text to the form that search compares.
//!
//! Folded text is stored beside each note, so a change here needs a migration.

use unicode_normalization::UnicodeNormalization;

/// Lowercases `text`, and takes off the accents that people leave out when they search.
///
/// Marks that make another letter altogether, such as Devanagari vowels and Japanese voicing,
/// stay. Nothing is split into words, so scripts without spaces need no dictionary.
pub(crate) fn fold(text: &str) -> String {
    let (mut folded, mut rest) = (String::with_capacity(text.len()), text);
    // Nothing composes with an ASCII character after it, so each one starts a part that folds alone.
    while let Some(other) = rest.bytes().position(|byte| !byte.is_ascii()) {
        let end = rest[other..].bytes().position(|byte| byte.is_ascii());
        let (part, after) = rest.split_at(end.map_or(rest.len(), |end| other + end));
        let (ascii, marked) = part.split_at(other.saturating_sub(1));
        push_ascii(&mut folded, ascii);
        push_any(&mut folded, marked);
        rest = after;
    }
    push_ascii(&mut folded, rest);
    folded
}

fn spaced(letter: char) -> char {
    if letter.is_control() || letter.is_whitespace() { ' ' } else { letter }
}

fn push_ascii(folded: &mut String, text: &str) {
    folded.extend(text.bytes().map(|byte| spaced(byte.to_ascii_lowercase().into())));
}

fn push_any(folded: &mut String, text: &str) {
    // Decomposed, an acute accent that was typed for an apostrophe would leave only a space.
    let letters = text.chars().map(|c| if c == '´' { '\'' } else { c });
    for letter in letters.nfkd().flat_map(char::to_lowercase).filter(|c| !is_ignored(*c)).nfc() {
        match plain_spelling(letter) {
            Some(plain) => folded.push_str(plain),
            None => folded.push(spaced(letter)),
        }
    }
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

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(toolweir_testkit::seeded(2000))]

    #[test]
    fn text_folds_in_parts_as_it_does_whole(text in "([ -~\t]|\\p{M}|\\p{Hangul}|[´\u{AD}\u{200D}]|\\PC){0,16}") {
        let mut whole = String::new();
        push_any(&mut whole, &text);
        proptest::prop_assert_eq!(fold(&text), whole);
    }
}
