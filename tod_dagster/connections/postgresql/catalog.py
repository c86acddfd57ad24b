"""What is asked of PostgreSQL's catalog. A table is given as its schema and its name."""

RELATIONS = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
OID = f"(SELECT c.oid FROM {RELATIONS} WHERE n.nspname = %s AND c.relname = %s)"
# A domain is read as the type under it. Enums are named without their schema: a copy has its own.
COLUMNS = f"""
    WITH RECURSIVE typed AS (
        SELECT attnum, atttypid AS type, atttypmod AS mod FROM pg_attribute
        WHERE attrelid = {OID} AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = type AND typtype = 'd'
    )
    SELECT attname, attnotnull, atthasdef OR attidentity <> '', attgenerated <> '',
        CASE WHEN e.oid IS NULL THEN format_type(type, mod)
            ELSE quote_ident(e.typname) || CASE WHEN e.oid = t.oid THEN '' ELSE '[]' END END,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = e.oid ORDER BY enumsortorder),
        (SELECT array_position(conkey, a.attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p')
    FROM typed JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'
    JOIN pg_attribute a ON a.attrelid = {OID} AND a.attnum = typed.attnum
    LEFT JOIN pg_type e ON e.oid IN (t.oid, t.typelem) AND e.typtype = 'e'
    ORDER BY a.attnum
"""
# It is given an array of types and one of their modifiers. A pseudo-type, such as record, is one that no table has.
TYPES = """
    SELECT CASE WHEN t.typtype = 'p' THEN 'text' WHEN e.oid IS NULL THEN format_type(type, mod)
            ELSE quote_ident(e.typname) || CASE WHEN e.oid = t.oid THEN '' ELSE '[]' END END,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = e.oid ORDER BY enumsortorder)
    FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY u (type, mod, place) JOIN pg_type t ON t.oid = type
    LEFT JOIN pg_type e ON e.oid IN (t.oid, t.typelem) AND e.typtype = 'e'
    ORDER BY place
"""
# A snapshot shows no rows of a table that TRUNCATE or ALTER has given a new file since, nor of a dropped partition.
REBUILT = """
    WITH RECURSIVE read AS (
        SELECT relation AS oid FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384
        UNION SELECT inhrelid FROM pg_inherits JOIN read ON inhparent = read.oid
    )
    SELECT 1 FROM read LEFT JOIN pg_class c USING (oid)
    WHERE CASE WHEN c.oid IS NULL THEN (pg_identify_object('pg_class'::regclass, read.oid, 0)).type <> 'index'
        ELSE relkind IN ('r', 'm') AND relfilenode IS DISTINCT FROM pg_relation_filenode(c.oid) END
"""
REPLACED = f"SELECT 1 WHERE {OID} <> to_regclass(%s)"
# The tables that inherit from one, at any depth. Partitions are not among them.
HEIRS = f"""
    WITH RECURSIVE heirs (oid) AS (
        SELECT oid FROM pg_class WHERE oid = {OID} AND relkind <> 'p'
        UNION SELECT inhrelid FROM pg_inherits JOIN heirs ON inhparent = heirs.oid
    )
    SELECT nspname, relname FROM heirs JOIN ({RELATIONS}) ON c.oid = heirs.oid
    WHERE (nspname, relname) <> (%s, %s) AND relpersistence <> 't' ORDER BY 1, 2
"""
# Those that a numeric column owns, and those that its default or its domain's draws from.
SEQUENCES = f"""
    SELECT DISTINCT attname, seqrelid::regclass::text FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef f ON adrelid = attrelid AND adnum = attnum
    CROSS JOIN LATERAL (
        SELECT objid FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
        UNION ALL SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = f.oid
        UNION ALL SELECT refobjid FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = t.oid AND f.oid IS NULL
    ) d (oid) JOIN pg_sequence ON seqrelid = d.oid
    WHERE attrelid = {OID}
    AND coalesce(nullif(typbasetype, 0), t.oid) = ANY ('{{int2,int4,int8,numeric}}'::regtype[])
"""
_OWN = "nspname !~ '^pg_' AND nspname <> 'information_schema'"
VIEWS = f"""
    SELECT nspname, relname, pg_get_viewdef(c.oid) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('v', 'm') AND {_OWN}
"""
ROUTINES = f"""
    SELECT nspname, proname,
        CASE WHEN lanname IN ('sql', 'plpgsql') THEN coalesce(nullif(prosrc, ''), pg_get_functiondef(p.oid)) END,
        coalesce(proargnames, '{{}}'),
        (SELECT substr(setting, 13) FROM unnest(proconfig) setting WHERE setting ~ '^search_path='),
        fired_by
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
    LEFT JOIN (
        SELECT DISTINCT tgfoid, ARRAY[nspname, relname]::text[] AS fired_by
        FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace s ON s.oid = relnamespace
        WHERE NOT tgisinternal AND NOT relispartition
    ) triggers ON tgfoid = p.oid
    WHERE {_OWN} AND lanname NOT IN ('c', 'internal')
        AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
    ORDER BY 1, 2, p.oid, fired_by
"""

READABLE = f"""
    SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        AND NOT row_security_active(c.oid)
    FROM {RELATIONS} WHERE c.oid = {OID}
"""
# Those that this transaction has made.
TEMPORARY = """
    SELECT 'pg_temp.' || quote_ident(relname) FROM pg_class
    WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r' AND age(xmin) <= 0
"""
IDENTITIES = f"SELECT attname FROM pg_attribute WHERE attrelid = {OID} AND attidentity = 'a'"

# These are given an array of schemas and one of names. `below` pairs each of those tables with itself and with its
# partitions, for which pg_partition_tree would wait for locks.
_ASKED = f"""
    WITH RECURSIVE parts AS NOT MATERIALIZED (
        SELECT inhparent AS whole, inhrelid AS part FROM pg_inherits JOIN pg_class ON oid = inhrelid AND relispartition
    ), asked AS (
        SELECT c.oid FROM unnest(%s::text[], %s::text[]) a (s, t) JOIN ({RELATIONS}) ON nspname = s AND relname = t
    ), below (asked, oid) AS (
        SELECT oid, oid FROM asked UNION SELECT asked, part FROM below JOIN parts ON whole = oid
    )
"""
_PATH = f"(SELECT ARRAY[nspname, relname]::text[] FROM {RELATIONS} WHERE c.oid = {{}})"
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({}) WITH ORDINALITY u (number, place)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place
)"""
FOREIGN_KEYS = f"""
    {_ASKED}, above (asked, oid) AS (
        SELECT oid, oid FROM asked UNION SELECT asked, whole FROM above JOIN parts ON part = oid
    ), kin AS (
        SELECT * FROM below UNION SELECT * FROM above
    ), held (key, oid) AS (
        SELECT oid, conrelid FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
        AND (conrelid IN (SELECT oid FROM kin) OR confrelid IN (SELECT oid FROM kin))
        UNION SELECT key, part FROM held JOIN parts ON whole = oid
    )
    SELECT conname, {_PATH.format("coalesce(child.asked, held.oid)")}, {_NAMES.format("conkey", "conrelid")},
        {_PATH.format("coalesce(parent.asked, confrelid)")}, {_NAMES.format("confkey", "confrelid")},
        {_PATH.format("held.oid")}
    FROM held JOIN pg_constraint k ON k.oid = key JOIN pg_class leaf ON leaf.oid = held.oid AND leaf.relkind <> 'p'
    LEFT JOIN below child ON child.oid = held.oid LEFT JOIN kin parent ON parent.oid = confrelid
    WHERE coalesce(child.asked, parent.asked) IS NOT NULL ORDER BY 1, 6
"""
# Whether each is plain, and its columns with those that its expressions and its condition use.
UNIQUE_INDEXES = f"""
    {_ASKED} SELECT DISTINCT indisunique AND indexprs IS NULL AND indpred IS NULL AND indrelid = asked, ARRAY(
        SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND (
            attnum = ANY ((indkey::int2[])[:indnkeyatts - 1]) OR (indexprs IS NOT NULL OR indpred IS NOT NULL)
            AND attnum IN (SELECT refobjsubid FROM pg_depend WHERE objid = indexrelid AND refobjid = indrelid)
        ) ORDER BY attnum
    ) FROM pg_index JOIN below ON oid = indrelid WHERE indisunique OR indisexclusion
"""
# Not by tgisinternal, which older servers also set on a partition's copy of a trigger.
TRIGGERS = f"""
    {_ASKED} SELECT tgname, tgrelid::regclass::text, tgenabled = 'A', tgtype & 20 <> 0
    FROM pg_trigger JOIN below ON below.oid = tgrelid
    WHERE tgenabled IN ('O', 'A') AND tgfoid::regproc::text !~ '^"?(RI_FKey_|unique_key_recheck)' ORDER BY 1, 2
"""
OTHERS_CHANGED = f"""
    {_ASKED} SELECT schemaname || '.' || relname, n_tup_ins + n_tup_upd + n_tup_del FROM pg_stat_xact_user_tables
    WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 AND schemaname !~ '^pg_' AND relid NOT IN (SELECT oid FROM below)
"""
# Those of some names that can give another result in the same snapshot, or are not the server's own.
UNSTEADY_FUNCTIONS = """
    SELECT 1 FROM pg_proc WHERE proname = ANY (%s) AND (provolatile = 'v' OR pronamespace <> 'pg_catalog'::regnamespace)
"""
