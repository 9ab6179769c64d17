//! The queries that describe a SQLite database.

use crate::driver::Catalog;

pub(super) static CATALOG: Catalog = Catalog {
    tables: "SELECT NULL, name, nullif(type, 'table') FROM pragma_table_list
        WHERE schema = 'main' AND type <> 'shadow' AND name NOT LIKE 'sqlite!_%' ESCAPE '!'",
    // A view that has lost its table, or a virtual table without its module, has no columns.
    column_names: "SELECT NULL, t.name, c.name
        FROM (SELECT name FROM pragma_table_list WHERE schema = 'main' AND (ncol > 0 OR name IN
                (SELECT name FROM sqlite_schema WHERE sql LIKE 'CREATE VIRTUAL TABLE%USING fts%'))
              AND instr(lower(name), :search) > 0 LIMIT -1) t, pragma_table_xinfo(t.name) c
        WHERE c.hidden <> 1 ORDER BY t.name, c.cid",
    columns: "SELECT name, lower(type), CASE WHEN \"notnull\" THEN 'not null' END,
            CASE WHEN hidden > 1 THEN 'generated' ELSE dflt_value END, NULL
        FROM pragma_table_xinfo(:table) WHERE hidden <> 1 ORDER BY cid",
    // Comments and checks are kept only in the definition.
    facts: "SELECT 'keys', 'PRIMARY KEY (' || group_concat(name, ', ' ORDER BY pk) || ')'
        FROM pragma_table_info(:table) WHERE pk > 0
        UNION ALL
        SELECT 'keys', 'FOREIGN KEY (' || group_concat(\"from\", ', ' ORDER BY seq) || ') REFERENCES '
            || \"table\" || coalesce('(' || group_concat(\"to\", ', ' ORDER BY seq) || ')', '')
        FROM pragma_foreign_key_list(:table) GROUP BY id
        UNION ALL
        SELECT 'keys', 'UNIQUE (' || group_concat(c.name, ', ' ORDER BY c.seqno) || ')'
        FROM pragma_index_list(:table) i, pragma_index_info(i.name) c WHERE i.origin = 'u' GROUP BY i.name
        UNION ALL
        SELECT iif(type = 'index', 'indexes', 'definition'), sql FROM sqlite_schema
        WHERE tbl_name = :table AND type <> 'trigger'",
};
