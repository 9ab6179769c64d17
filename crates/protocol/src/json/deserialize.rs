//! Typed values read straight from a document's index, with no second pass over its text.

use std::borrow::Cow;

use serde::de::value::{CowStrDeserializer, MapAccessDeserializer, MapDeserializer};
use serde::de::{self, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Error;

use super::{JsonRef, JsonType};

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.as_integer() {
                Some(whole) => visit_integer(whole, visitor),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

macro_rules! all_integers {
    () => {
        integers! {
            deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        }
    };
}

#[inline]
fn visit_integer<'de, V: Visitor<'de>>(whole: i128, visitor: V) -> Result<V::Value, Error> {
    match (u64::try_from(whole), i64::try_from(whole)) {
        (Ok(unsigned), _) => visitor.visit_u64(unsigned),
        (_, Ok(signed)) => visitor.visit_i64(signed),
        _ => visitor.visit_i128(whole),
    }
}

#[inline]
fn visit_text<'de, V: Visitor<'de>>(text: Cow<'de, str>, visitor: V) -> Result<V::Value, Error> {
    match text {
        Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
        Cow::Owned(text) => visitor.visit_string(text),
    }
}

fn map_access<'de>(object: JsonRef<'de>) -> impl de::MapAccess<'de, Error = Error> {
    MapDeserializer::new(object.members().map(|(name, value)| (Key(name), value)))
}

impl<'de> Deserializer<'de> for JsonRef<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Some(text) = self.as_str() {
            return visit_text(text, visitor);
        }
        match self.kind() {
            JsonType::Object => visitor.visit_map(map_access(self)),
            JsonType::Array => {
                let mut elements = Elements { rest: self.elements(), left: self.count() };
                let value = visitor.visit_seq(&mut elements)?;
                if elements.left > 0 {
                    return Err(Error::invalid_length(self.count(), &"fewer elements"));
                }
                Ok(value)
            }
            _ => match (self.as_number(), self.as_bool()) {
                // Under `flatten` and in tagged enums serde reads this way first, and it would then
                // refuse `2.0` for an integer.
                (Some(number), _) => {
                    let whole = number.is_f64().then(|| self.as_integer()).flatten();
                    match whole.filter(|whole| i64::try_from(*whole).is_ok()) {
                        Some(whole) => visit_integer(whole, visitor),
                        None => number.deserialize_any(visitor),
                    }
                }
                (_, Some(flag)) => visitor.visit_bool(flag),
                _ => visitor.visit_unit(),
            },
        }
    }

    all_integers!();

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.as_number() {
            Some(number) => number.deserialize_any(visitor),
            None => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        // `RawValue` speaks a private protocol that only `serde_json`'s own types know. It gets
        // the canonical text, which keeps every digit but, like validation, one value for a key.
        if name.starts_with("$serde_json") {
            let mut text = Vec::new();
            self.write_canonical(&mut text);
            return serde_json::Deserializer::from_reader(&*text)
                .deserialize_newtype_struct(name, visitor);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.as_str() {
            Some(variant) => visitor.visit_enum(CowStrDeserializer::new(variant)),
            None if self.is_object() && self.count() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(map_access(self)))
            }
            None => Err(Error::custom("expected a variant's name, or an object with one key")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool f32 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map
        struct identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for JsonRef<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct Elements<I> {
    rest: I,
    left: usize,
}

impl<'de, I: Iterator<Item = JsonRef<'de>>> de::SeqAccess<'de> for Elements<I> {
    type Error = Error;

    #[inline]
    fn next_element_seed<T: de::DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        self.left = self.left.saturating_sub(1);
        self.rest.next().map(|element| seed.deserialize(element)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

/// An object's key, which a map may want as a number, a boolean or an enum.
struct Key<'de>(Cow<'de, str>);

impl Key<'_> {
    /// Only the plain spelling counts, so that two keys never collapse into one.
    fn as_integer(&self) -> Option<i128> {
        let whole = self.0.parse().ok()?;
        (itoa::Buffer::new().format(whole) == self.0).then_some(whole)
    }
}

impl<'de> Deserializer<'de> for Key<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visit_text(self.0, visitor)
    }

    all_integers!();

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.parse() {
            Ok(flag) => visitor.visit_bool(flag),
            Err(_) => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(CowStrDeserializer::new(self.0))
    }

    forward_to_deserialize_any! {
        f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct map
        struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Key<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
