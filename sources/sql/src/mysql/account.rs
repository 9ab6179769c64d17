//! What a connection's account could do that a read-only transaction would not stop.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error};

use crate::dialect::Dialect;

const OTHER_DATABASE: &str = "SELECT schema_name FROM information_schema.schemata
    WHERE NOT BINARY schema_name <=> BINARY database() AND schema_name NOT IN ('information_schema', 'performance_schema')";

/// Why the account must not run free-form SQL, and what to do about that.
pub(super) async fn objection(
    connection: &mut Conn,
    is_per_tenant: bool,
) -> Result<Option<String>, Error> {
    // With those of its active roles. They hold the password's hash, so none is ever quoted.
    let grants: Vec<String> = connection.query("SHOW GRANTS").await?;
    let everywhere =
        grants.iter().filter_map(|it| it.strip_prefix("GRANT ")?.split_once(" ON *.* TO "));
    let mut rights = everywhere.flat_map(|(rights, _)| rights.split(',')).map(str::trim);
    let is_power = |right: &&str| {
        matches!(*right, "ALL PRIVILEGES" | "FILE" | "SUPER")
            || is_per_tenant && *right == "PROCESS"
    };
    let mut power = rights.find(is_power).map(|right| format!("has {right} on the server"));
    if power.is_none() && is_per_tenant {
        let other: Option<String> = connection.query_first(OTHER_DATABASE).await?;
        power = other.map(|_| "can reach other databases than its tenant's (every account can reach one named test)".into());
    }
    let Some(power) = power else { return Ok(None) };
    let names: Option<(String, Option<String>)> =
        connection.query_first("SELECT current_user(), database()").await?;
    let (account, database) = names.unwrap_or_default();
    // In a grant, `_` and `%` would match other databases too.
    let database = database.unwrap_or("DATABASE".into()).replace('_', "\\_").replace('%', "\\%");
    let reader = format!("'toolweir_reader'@'{}'", account.rsplit('@').next().unwrap_or("%"));
    Ok(Some(format!(
        "Free-form SQL is refused, because the account {account} {power}. Make a reading account with this SQL, and put it in the URL:\n\
         CREATE USER {reader} IDENTIFIED BY 'choose one';\n\
         GRANT SELECT, SHOW VIEW ON {}.* TO {reader};",
        Dialect::Mysql.quoted(&database)
    )))
}
