//! The queries that describe a MySQL or MariaDB server.

use crate::driver::Catalog;

// MySQL keeps parts of its catalog as bytes, so those are cast. The server looks a table up by its
// exact name where its file system does, and otherwise compares names without their case.
pub(super) static CATALOG: Catalog = Catalog {
    tables: "SELECT CAST(table_schema AS CHAR), CAST(table_name AS CHAR),
            CASE WHEN table_type LIKE '%VIEW' THEN 'view' WHEN table_type = 'SEQUENCE' THEN 'sequence' END
        FROM information_schema.tables WHERE table_schema = database()
            OR :reach = 'server' AND table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')",
    column_names: "SELECT CAST(table_schema AS CHAR), CAST(table_name AS CHAR), CAST(column_name AS CHAR)
        FROM information_schema.columns WHERE (table_schema = database()
                OR table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys'))
            AND instr(lower(concat(table_schema, '.', table_name)), :search) > 0
        ORDER BY ordinal_position",
    columns: "SELECT CAST(column_name AS CHAR), CAST(column_type AS CHAR), IF(is_nullable = 'NO', 'not null', NULL),
            concat_ws(' ', nullif(CAST(column_default AS CHAR), 'NULL'), nullif(extra, '')), CAST(column_comment AS CHAR)
        FROM information_schema.columns WHERE table_schema = :schema AND table_name = :table
        ORDER BY ordinal_position",
    facts: "SELECT 'comment', CAST(table_comment AS CHAR) FROM information_schema.tables
        WHERE table_schema = :schema AND table_name = :table AND table_type NOT LIKE '%VIEW'
        UNION ALL SELECT 'definition', CAST(view_definition AS CHAR) FROM information_schema.views
        WHERE table_schema = :schema AND table_name = :table
        UNION ALL SELECT IF(min(non_unique) = 0, 'keys', 'indexes'), CAST(concat(
                CASE WHEN index_name = 'PRIMARY' THEN 'PRIMARY KEY' WHEN min(non_unique) = 0 THEN 'UNIQUE'
                    ELSE concat(index_name, ' ', min(index_type)) END,
                ' (', group_concat(coalesce(column_name, 'an expression') ORDER BY seq_in_index SEPARATOR ', '), ')') AS CHAR)
        FROM information_schema.statistics WHERE table_schema = :schema AND table_name = :table GROUP BY index_name
        UNION ALL SELECT 'keys', CAST(concat(
                'FOREIGN KEY (', group_concat(column_name ORDER BY ordinal_position SEPARATOR ', '), ') REFERENCES ',
                min(referenced_table_schema), '.', min(referenced_table_name),
                '(', group_concat(referenced_column_name ORDER BY ordinal_position SEPARATOR ', '), ')') AS CHAR)
        FROM information_schema.key_column_usage
        WHERE table_schema = :schema AND table_name = :table AND referenced_table_name IS NOT NULL GROUP BY constraint_name
        UNION ALL SELECT 'partitioned_by', CAST(min(concat(partition_method, ' (', partition_expression, ')')) AS CHAR)
        FROM information_schema.partitions WHERE table_schema = :schema AND table_name = :table
        UNION ALL SELECT 'partitions', CAST(concat_ws(' ', partition_name, subpartition_name, partition_description) AS CHAR)
        FROM information_schema.partitions WHERE table_schema = :schema AND table_name = :table",
};
