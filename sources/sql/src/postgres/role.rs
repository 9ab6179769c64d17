//! What a connection's role could do that a transaction would not stop.

use super::session::Session;
use crate::driver::{Demands, Fault};

/// Each power beyond its data that the role has, or can take on with `SET ROLE`. The
/// functions that are left out by their language or source are old forms, which anyone may call and
/// which then ask for a superuser.
const POWERS: &str = "
    WITH own AS (SELECT * FROM pg_catalog.pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))
    SELECT 1, 'is a superuser, or can become one' FROM own WHERE rolsuper
    UNION SELECT 2, 'is a member of ' || rolname FROM own
        WHERE rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
    UNION SELECT 3, 'can replicate' FROM own WHERE rolreplication
    UNION SELECT 4, 'can run ' || proname FROM pg_catalog.pg_proc p, own
        WHERE proname IN ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'pg_stat_file', 'lo_import',
                'lo_export', 'pg_file_write', 'pg_file_unlink', 'pg_file_rename', 'dblink_connect_u')
            AND prolang IN (12, 13) AND prosrc NOT IN ('pg_read_file', 'pg_file_write', 'pg_file_unlink', 'pg_file_rename')
            AND has_function_privilege(own.oid, p.oid, 'EXECUTE')
    UNION SELECT 5, 'can read a toolweir store, with its keys' FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n, own
        WHERE relname = 'records' AND n.oid = relnamespace AND nspname = 'toolweir'
            AND has_any_column_privilege(own.oid, c.oid, 'SELECT')
    ORDER BY 1, 2 LIMIT 1";

const NAMES: &str = "
    SELECT quote_ident(session_user), quote_ident(current_database()),
        coalesce(string_agg(quote_ident(nspname), ', ' ORDER BY nspname), 'public')
    FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'toolweir')";

/// Each way by which the role gets past row-level security.
const BYPASSES: &str = "
    WITH RECURSIVE secured AS (SELECT * FROM pg_catalog.pg_class WHERE relrowsecurity),
    -- Only the policies of the table that a statement names apply, not those of its parent or its partitions.
    children(oid, base) AS (SELECT oid, oid FROM secured
        UNION SELECT inhrelid, base FROM children JOIN pg_catalog.pg_inherits ON inhparent = oid),
    parents(oid, base) AS (SELECT oid, oid FROM secured
        UNION SELECT inhparent, base FROM parents JOIN pg_catalog.pg_inherits ON inhrelid = oid),
    -- Each way to a secured table's rows. The view that names the table decides as whom it is read:
    -- null for the role itself.
    ways(oid, base, is_view, reader, is_open) AS (
        SELECT oid, base, false, NULL::oid, oid NOT IN (SELECT oid FROM secured) FROM (TABLE children UNION TABLE parents) kin
        UNION
        SELECT v.oid, base, true, CASE WHEN is_view THEN reader
            WHEN NOT coalesce(v.reloptions::text ~* 'security_invoker=(t|on|y|1)', false) THEN v.relowner END,
            is_open OR v.relkind = 'm'
        FROM ways JOIN pg_catalog.pg_depend d ON d.refobjid = ways.oid AND d.classid = 'pg_catalog.pg_rewrite'::regclass
            JOIN pg_catalog.pg_rewrite w ON w.oid = d.objid
            JOIN pg_catalog.pg_class v ON v.oid = w.ev_class AND v.oid <> ways.oid AND v.relkind IN ('v', 'm')
    )
    SELECT 1, format('the role %I is a superuser or has BYPASSRLS; connect as one that has neither', rolname)
        FROM pg_catalog.pg_roles WHERE rolname = current_user AND (rolsuper OR rolbypassrls)
    UNION SELECT 2, 'no table has it; enable it with ALTER TABLE ... ENABLE ROW LEVEL SECURITY, and add policies'
        WHERE NOT EXISTS (SELECT FROM secured)
    UNION SELECT 3, format('the role %I owns %s; connect as another, or run: ALTER TABLE %2$s FORCE ROW LEVEL SECURITY;', current_user, oid::regclass)
        FROM secured WHERE NOT relforcerowsecurity AND pg_has_role(relowner, 'USAGE')
    UNION SELECT 4, format('%s shows the rows of %s unfiltered; ' || CASE WHEN is_view
                THEN 'make it a view with security_invoker, or run: REVOKE ALL ON %1$s FROM %3$I;'
                ELSE 'run: ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY;' END,
            ways.oid::regclass, base::regclass, current_user)
        FROM ways JOIN secured t ON t.oid = base LEFT JOIN pg_catalog.pg_roles r ON r.oid = reader
        WHERE (has_any_column_privilege(ways.oid, 'SELECT, INSERT, UPDATE') OR has_table_privilege(ways.oid, 'DELETE'))
            AND (is_open OR rolsuper OR rolbypassrls OR NOT t.relforcerowsecurity AND pg_has_role(reader, t.relowner, 'USAGE'))
    ORDER BY 1, 2 LIMIT 1";

#[derive(Default)]
pub(super) struct Standing {
    /// Why the role gets no free-form SQL.
    pub objection: Option<String>,
    /// Why it cannot be used with `tenant_setting`.
    pub bypass: Option<String>,
}

impl Standing {
    /// Looks only at what the source's settings make matter.
    pub async fn of(session: &mut Session, demands: &Demands) -> Result<Self, Fault> {
        let mut standing = Self::default();
        if demands.free_form
            && let Some([_, power]) = session.fetch(POWERS, &[]).await?.pop()
        {
            let [role, database, schemas] =
                session.fetch(NAMES, &[]).await?.pop().unwrap_or_default();
            standing.objection = Some(format!(
                "Free-form SQL is refused, because the role {role} {power}. Make a reading role with this SQL, and put it in the URL:\n\
                 CREATE ROLE toolweir_reader LOGIN PASSWORD 'choose one';\n\
                 GRANT CONNECT ON DATABASE {database} TO toolweir_reader;\n\
                 GRANT USAGE ON SCHEMA {schemas} TO toolweir_reader;\n\
                 GRANT SELECT ON ALL TABLES IN SCHEMA {schemas} TO toolweir_reader;"
            ));
        }
        if demands.tenant_setting.is_some() {
            let bypass = session.fetch(BYPASSES, &[]).await?.pop();
            standing.bypass = bypass
                .map(|[_, how]| format!("`tenant_setting` needs row-level security, but {how}"));
        }
        Ok(standing)
    }
}
