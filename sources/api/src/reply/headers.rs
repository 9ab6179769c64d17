//! The headers of a reply that a caller needs: for the next page, or for the next call.

use std::collections::BTreeMap;

use reqwest::Url;

use crate::operation::{Input, Operation, Parameter, Place};
use crate::upstream::Reply;

const NAMES: &str =
    "link location etag retry-after content-range content-disposition operation-location";
/// Words in names such as `X-Total-Count`, `X-Next-Cursor` and `X-HasMore`.
const PAGING: &str = "page pages pagecount perpage pagination paging cursor next total totalpages count more \
    hasmore offset continuation continuationtoken marker";
const WITHHELD: [&str; 5] =
    ["cookie", "authenticat", "authorization", "content-type", "content-length"];
/// The bytes in all that are passed on.
const MOST: usize = 6000;

pub(super) type Headers = BTreeMap<String, String>;

pub(super) fn passed_on(reply: &Reply, operation: &Operation) -> Headers {
    let (mut headers, mut room) = (Headers::new(), MOST);
    for (header, value) in &reply.headers {
        let name = header.as_str();
        let is_wanted = NAMES.split(' ').any(|it| it == name)
            || name.split(['-', '_']).any(|word| PAGING.split(' ').any(|it| it == word))
            || operation.replies.headers.contains(header);
        if !is_wanted || WITHHELD.iter().any(|it| name.contains(it)) {
            continue;
        }
        let value = reply.grant.secrets.scrub(value.as_bytes(), false);
        let value = match room.checked_sub(name.len() + value.len()) {
            Some(left) => {
                room = left;
                String::from_utf8_lossy(&value)
            }
            None => "[too long to show]".into(),
        };
        headers
            .entry(name.into())
            .and_modify(|all| *all += &format!(", {value}"))
            .or_insert(value.to_string());
    }
    headers
}

/// The arguments that the `Link` to the next page stands for, as a model cannot follow a URL.
pub(super) fn next_page<'o>(
    headers: &Headers,
    operation: &'o Operation,
) -> Option<BTreeMap<&'o str, String>> {
    let is_next = |parameters: &str| {
        let relations =
            parameters.split([';', ',']).filter_map(|it| it.trim().strip_prefix("rel="));
        relations
            .flat_map(|it| it.trim_matches('"').split(' '))
            .any(|it| it.eq_ignore_ascii_case("next"))
    };
    let mut links = headers.get("link")?.split('<').filter_map(|it| it.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| is_next(parameters))?;
    let url = Url::parse("http://relative.invalid").ok()?.join(target).ok()?;
    let argument = |parameter: &'o Parameter| {
        let Input::Argument(argument, _) = &parameter.input else { return None };
        let mut values = url.query_pairs().filter(|(name, _)| *name == parameter.name);
        let (_, value) = values.next().filter(|_| parameter.place == Place::Query)?;
        // A list is the caller's own filter, which they have already.
        let is_single = values.next().is_none() && !parameter.is_structured;
        is_single.then(|| (&**argument, value.into_owned()))
    };
    Some(BTreeMap::from_iter(operation.parameters.iter().filter_map(argument)))
        .filter(|it| !it.is_empty())
}
