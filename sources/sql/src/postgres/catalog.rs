//! The queries that describe a PostgreSQL database.

use crate::driver::Catalog;

pub(super) static CATALOG: Catalog = Catalog {
    tables: "SELECT nspname, relname, CASE WHEN relispartition THEN 'partition'
            WHEN relkind = 'p' THEN 'partitioned' WHEN relkind = 'v' THEN 'view'
            WHEN relkind = 'm' THEN 'materialized view' WHEN relkind = 'f' THEN 'foreign' END
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
            AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')",
    column_names: "SELECT nspname, relname, attname
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
            JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
            AND NOT relispartition AND strpos(lower(nspname || '.' || relname), :search) > 0
            AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT')
        ORDER BY c.oid, attnum",
    columns: "SELECT attname,
            format_type(atttypid, atttypmod) || coalesce(
                (SELECT ' enum(' || string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) || ')'
                    FROM pg_catalog.pg_enum WHERE enumtypid IN (t.oid, t.typelem)),
                CASE typtype WHEN 'd' THEN ' domain over ' || format_type(typbasetype, typtypmod) END, ''),
            CASE WHEN attnotnull THEN 'not null' END,
            CASE WHEN attidentity <> '' THEN 'identity'
                WHEN attgenerated <> '' THEN 'generated as ' || pg_get_expr(adbin, adrelid)
                ELSE pg_get_expr(adbin, adrelid) END,
            col_description(attrelid, attnum)
        FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
            LEFT JOIN pg_catalog.pg_attrdef ON adrelid = attrelid AND adnum = attnum
        WHERE attrelid = format('%I.%I', :schema::text, :table::text)::regclass AND attnum > 0
            AND NOT attisdropped AND has_column_privilege(attrelid, attnum, 'SELECT')
        ORDER BY attnum",
    facts: "WITH t AS (SELECT format('%I.%I', :schema::text, :table::text)::regclass::oid AS id)
        SELECT part, line FROM t, LATERAL (
            SELECT 0, 'comment', obj_description(id, 'pg_class')
            UNION ALL SELECT 0, 'definition', pg_get_viewdef(id, true)
            UNION ALL SELECT 0, 'partitioned_by', pg_get_partkeydef(id)
            UNION ALL SELECT CASE contype WHEN 'p' THEN 1 ELSE 2 END,
                    CASE contype WHEN 'c' THEN 'checks' ELSE 'keys' END, pg_get_constraintdef(oid, true)
                FROM pg_catalog.pg_constraint WHERE conrelid = id AND contype IN ('p', 'u', 'f', 'x', 'c')
            UNION ALL SELECT 3, 'indexes', pg_get_indexdef(indexrelid) FROM pg_catalog.pg_index
                WHERE indrelid = id AND NOT indisprimary
            UNION ALL SELECT 4, 'referenced_by', conrelid::regclass || ' ' || pg_get_constraintdef(oid, true)
                FROM pg_catalog.pg_constraint WHERE confrelid = id AND conparentid = 0
                    AND has_any_column_privilege(conrelid, 'SELECT')
            UNION ALL SELECT 5, 'partitions', oid::regclass || ' ' || pg_get_expr(relpartbound, oid)
                FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class ON oid = inhrelid WHERE inhparent = id
        ) facts(rank, part, line) ORDER BY rank, line",
};
