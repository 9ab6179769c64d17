//! What a schema says about one place in a value: its types, and the schemas of its parts.
//!
//! This guides repair and error messages. Validation alone decides what is admitted, so an answer
//! here may be wider than the schema.

use jsonschema::JsonTypeSet;
use serde_json::Value;
use toolweir_protocol::json::JsonType;

pub(super) const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// How many subschemas one place may draw on. It also ends cycles of `$ref`.
const BUDGET: usize = 256;

/// The schemas that apply at one place, with references and combinators followed.
pub(crate) enum Shape<'s> {
    /// The keywords of one schema object, other than its references and combinators.
    Own(&'s Value),
    /// Each of these holds. With none, anything is allowed.
    All(Vec<Shape<'s>>),
    /// One of these holds. With none, nothing is allowed.
    Any(Vec<Shape<'s>>),
}

impl<'s> Shape<'s> {
    pub fn of(root: &'s Value) -> Self {
        Self::within(root, root)
    }

    pub fn within(root: &'s Value, schema: &'s Value) -> Self {
        Self::expand(root, schema, &mut { BUDGET })
    }

    fn expand(root: &'s Value, schema: &'s Value, budget: &mut usize) -> Self {
        if *schema == Value::Bool(false) {
            return Self::Any(Vec::new());
        }
        let Some(left) = budget.checked_sub(1) else { return Self::All(Vec::new()) };
        *budget = left;
        // A bare reference adds nothing of its own, so two of them to one target are one shape.
        let is_bare =
            |it: &serde_json::Map<_, _>| it.keys().all(|key| key == "$ref" || key == "description");
        let mut all =
            Vec::from_iter((!schema.as_object().is_some_and(is_bare)).then_some(Self::Own(schema)));
        all.extend(referenced(root, schema).map(|target| Self::expand(root, target, budget)));
        for keyword in COMBINATORS {
            let Some(branches) = schema[keyword].as_array() else { continue };
            let branches = branches.iter().map(|it| Self::expand(root, it, budget)).collect();
            all.push(if keyword == "allOf" { Self::All(branches) } else { Self::Any(branches) });
        }
        Self::All(all)
    }

    /// The types that a value here may have. `number` brings `integer` with it.
    pub fn types(&self) -> JsonTypeSet {
        match self {
            Self::Own(schema) => own_types(schema),
            Self::All(all) => all.iter().map(Self::types).fold(JsonTypeSet::all(), intersection),
            Self::Any(any) => any.iter().map(Self::types).fold(JsonTypeSet::empty(), union),
        }
    }

    /// The shape of the member `name`, if the value here is an object.
    pub fn member(&self, root: &'s Value, name: &str) -> Self {
        let schemas = self.schemas();
        // Then a branch that does not name the member does not allow it either.
        if schemas.iter().any(|it| it["unevaluatedProperties"] == false) {
            let mut budget = BUDGET;
            let named = schemas.into_iter().filter_map(|it| member_schema(it, name));
            return Self::any(named.map(|it| Self::expand(root, it, &mut budget)).collect());
        }
        self.descend(root, JsonType::Object, &mut { BUDGET }, &|it| member_schema(it, name))
    }

    /// The shape of the element at `index`, if the value here is an array.
    pub fn element(&self, root: &'s Value, index: usize) -> Self {
        self.descend(root, JsonType::Array, &mut { BUDGET }, &|it| element_schema(it, index))
    }

    fn descend(
        &self,
        root: &'s Value,
        container: JsonType,
        budget: &mut usize,
        pick: &impl Fn(&'s Value) -> Option<&'s Value>,
    ) -> Self {
        let inner = |shape: &Self| shape.descend(root, container, budget, pick);
        match self {
            Self::Own(schema) if !own_types(schema).contains(container) => Self::Any(Vec::new()),
            Self::Own(schema) => match pick(schema) {
                Some(part) => Self::expand(root, part, budget),
                None => Self::All(Vec::new()),
            },
            Self::All(all) => Self::all(all.iter().map(inner).collect()),
            Self::Any(any) => Self::any(any.iter().map(inner).collect()),
        }
    }

    // These two drop what says nothing, so that a shape does not grow with its depth in a value.
    fn all(mut shapes: Vec<Self>) -> Self {
        if shapes.iter().any(Self::allows_nothing) {
            return Self::Any(Vec::new());
        }
        shapes.retain(|shape| !shape.allows_anything());
        if shapes.len() == 1 { shapes.remove(0) } else { Self::All(shapes) }
    }

    fn any(shapes: Vec<Self>) -> Self {
        if shapes.iter().any(Self::allows_anything) {
            return Self::All(Vec::new());
        }
        let mut distinct: Vec<Self> = Vec::new();
        for shape in shapes {
            if !shape.allows_nothing() && !distinct.iter().any(|other| other.is(&shape)) {
                distinct.push(shape);
            }
        }
        if distinct.len() == 1 { distinct.remove(0) } else { Self::Any(distinct) }
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Own(left), Self::Own(right)) => std::ptr::eq(*left, *right),
            (Self::All(left), Self::All(right)) | (Self::Any(left), Self::Any(right)) => {
                left.len() == right.len()
                    && left.iter().zip(right).all(|(left, right)| left.is(right))
            }
            _ => false,
        }
    }

    pub fn allows_anything(&self) -> bool {
        matches!(self, Self::All(all) if all.is_empty())
    }

    fn allows_nothing(&self) -> bool {
        matches!(self, Self::Any(any) if any.is_empty())
    }

    /// Whether every object here must have the member `name`.
    pub fn requires(&self, name: &str) -> bool {
        match self {
            Self::Own(schema) => {
                schema["required"].as_array().is_some_and(|it| it.contains(&name.into()))
            }
            Self::All(all) => all.iter().any(|shape| shape.requires(name)),
            Self::Any(any) => !any.is_empty() && any.iter().all(|shape| shape.requires(name)),
        }
    }

    fn schemas(&self) -> Vec<&'s Value> {
        match self {
            Self::Own(schema) => vec![schema],
            Self::All(shapes) | Self::Any(shapes) => {
                shapes.iter().flat_map(Self::schemas).collect()
            }
        }
    }

    /// The names of the members that an object here is described as having.
    pub fn member_names(&self) -> Vec<&'s str> {
        let properties = self.schemas().into_iter().filter_map(|it| it["properties"].as_object());
        let mut names: Vec<_> = properties.flat_map(|it| it.keys().map(String::as_str)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether the empty string can be meant as a value here, and not as a field left blank.
    pub fn takes_empty_text(&self) -> bool {
        let narrows = |it: &&Value| {
            ["enum", "const", "format", "pattern", "minLength"]
                .iter()
                .any(|key| it.get(key).is_some())
        };
        self.types().contains(JsonType::String)
            && (self.choices().contains(&"") || !self.schemas().iter().any(narrows))
    }

    /// The strings that `enum` and `const` offer here.
    pub fn choices(&self) -> Vec<&'s str> {
        self.schemas().into_iter().flat_map(listed_values).filter_map(Value::as_str).collect()
    }
}

/// What a schema's `$ref` names, if that is a JSON pointer into `root`.
pub(super) fn referenced<'s>(root: &'s Value, schema: &Value) -> Option<&'s Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// The subschema that one schema object has for the member `name`.
pub(super) fn member_schema<'s>(schema: &'s Value, name: &str) -> Option<&'s Value> {
    let others = schema.get("additionalProperties");
    let others = match schema["patternProperties"].as_object() {
        None => others,
        // Any name that is allowed at all fits the one pattern, as in a map with integer keys.
        Some(patterns) if patterns.len() == 1 && others == Some(&Value::Bool(false)) => {
            patterns.values().next()
        }
        Some(_) => None,
    };
    schema["properties"].get(name).or(others)
}

/// One branch of a union, as the members that it takes: `kind = "circle", radius, [label]`.
pub(super) fn describe_form(branch: &Value) -> String {
    let describe = |(name, schema): (&String, &Value)| match schema.get("const") {
        Some(tag) => (0, format!("{name} = {tag}")),
        None if Shape::Own(branch).requires(name) => (1, name.clone()),
        None => (2, format!("[{name}]")),
    };
    let mut members: Vec<_> =
        branch["properties"].as_object().into_iter().flatten().map(describe).collect();
    members.sort();
    members.into_iter().map(|(_, member)| member).collect::<Vec<_>>().join(", ")
}

/// The subschema that one schema object has for the element at `index`.
pub(super) fn element_schema(schema: &Value, index: usize) -> Option<&Value> {
    match &schema["items"] {
        Value::Array(tuple) => tuple.get(index).or(schema.get("additionalItems")),
        _ => schema["prefixItems"].get(index).or(schema.get("items")),
    }
}

/// The values that one schema object's `enum` or `const` lists.
pub(crate) fn listed_values(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"))
}

fn own_types(schema: &Value) -> JsonTypeSet {
    let declared = match &schema["type"] {
        Value::Array(names) => names.as_slice(),
        Value::Null => &[],
        name => std::slice::from_ref(name),
    };
    let mut types: Vec<JsonType> =
        declared.iter().filter_map(|it| it.as_str()?.parse().ok()).collect();
    if types.is_empty() {
        types = listed_values(schema).map(JsonType::from).collect();
    }
    if types.contains(&JsonType::Number) {
        types.push(JsonType::Integer);
    }
    let set = types.into_iter().fold(JsonTypeSet::empty(), JsonTypeSet::insert);
    if set.is_empty() { JsonTypeSet::all() } else { set }
}

fn union(left: JsonTypeSet, right: JsonTypeSet) -> JsonTypeSet {
    right.iter().fold(left, JsonTypeSet::insert)
}

fn intersection(left: JsonTypeSet, right: JsonTypeSet) -> JsonTypeSet {
    left.iter().filter(|it| right.contains(*it)).fold(JsonTypeSet::empty(), JsonTypeSet::insert)
}
