//! Markdown tables.

pub fn head(columns: &[&str]) {
    println!();
    row("", columns);
    row("---", columns.iter().map(|_| "---:"));
}

pub fn row(label: &str, cells: impl IntoIterator<Item: AsRef<str>>) {
    let cells = String::from_iter(cells.into_iter().map(|it| format!(" {} |", it.as_ref())));
    println!("| {label} |{cells}");
}

pub fn figure(value: f64) -> String {
    if value < 10.0 { format!("{value:.1}") } else { format!("{value:.0}") }
}
