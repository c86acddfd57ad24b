"""Structure in PostgreSQL, where all of it is part of the group's transaction."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import psycopg
from psycopg.sql import SQL

from tod_dagster.connections.postgresql import catalog, types
from tod_dagster.connections.postgresql.session import PostgresSession
from tod_dagster.connections.sql.session import Session
from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.clauses import Clause
from tod_dagster.connections.structure.model import ON_UPDATE_TRIGGER, Extra, Identity, Index, Reference
from tod_dagster.connections.structure.parts import Part, Untranslatable
from tod_dagster.connections.structure.values import Constant, Now, declared_length, family_of
from tod_dagster.engine.fit import Fit, Landing
from tod_dagster.engine.schema import Native
from tod_dagster.project.address import Names
from tod_dagster.project.errors import listed
from tod_dagster.project.messages import Message, Option

_LONGEST = 10 * 2**20
_INDEXED_CHARACTERS = 670
"""An ordered index takes some 2,700 bytes of a row."""
_OBJECTIONS = ("0A", "21", "22", "23", "2B", "2F", "38", "3F", "42", "54", "55000", "58P01", "P0")
_VIEW = f"""
    SELECT 'CREATE VIEW ' || c.oid::regclass || coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '')
        || ' AS ' || pg_get_viewdef(c.oid), ARRAY(
        SELECT format('GRANT %%s ON %%s TO %%s', privilege_type, c.oid::regclass,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
            || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
        FROM aclexplode(relacl)
    ) FROM pg_class c WHERE c.oid = {catalog.OID} AND relkind = 'v'
"""


class PostgresBuilder(Builder):
    system = "PostgreSQL"
    has_partial_indexes = has_expression_indexes = True
    session: PostgresSession

    @property
    def table(self) -> str:
        return self.session.whole_name(self.path)

    def _beside(self, name: str) -> str:
        return self.session.whole_name((self.target[0], name))

    def _fitting(self, name: str) -> str:
        return name if self.naming.stored(name).lower() == name.lower() else self.shortened(name)

    def as_enum(self, landing: Landing, labels: Sequence[str]) -> Landing:
        if any(len(each.encode()) > 63 or "\0" in each for each in labels) or len(set(labels)) < len(labels):
            return landing
        name = self._fitting(f"{self.target[-1]}_{landing.stored.name}_enum")
        ((declared,),) = self.session.execute("SELECT quote_ident(%s)", name)
        stored = replace(landing.stored, native=Native(types.KIND, declared, tuple(labels)))
        return replace(landing, stored=stored, declared=declared)

    def with_length(self, landing: Landing, length: int) -> Landing:
        """Not character(n), which would add its padding."""
        return replace(landing, declared=f"character varying({length})") if length <= _LONGEST else landing

    def creation(self, parts: Sequence[Part]) -> str | None:
        return None if self.design.is_premade else super().creation(parts)

    def around(self) -> list[str]:
        enums = {} if self.design.is_premade else types.enums(self.fit)
        schema, literal = self.session.quote(self.target[0]), self.session.literal
        return [f"CREATE TYPE {schema}.{name} AS ENUM ({', '.join(map(literal, own))})" for name, own in enums.items()]

    def refusal(self, statements: Sequence[str]) -> str | None:
        if not self.design.is_premade:
            return super().refusal(statements)
        # One of pg_dump's entries can be several statements.
        try:
            with self.attempt():
                for statement in statements:
                    self.session.driver.execute(SQL(statement))
        except psycopg.errors.DuplicateSchema:
            return None
        except psycopg.Error as error:
            if words := self.objection(error):
                return words
            raise
        return None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A name without a schema means what it did in the source's."""
        driver = self.session.driver
        with driver.transaction():
            ((usual,),) = self.session.execute("SHOW search_path")
            own = "''" if self.design.is_premade else f"{self.session.quote(self.target[0])}, public"
            driver.execute(SQL(f"SET LOCAL search_path = {own}; SET LOCAL check_function_bodies = off"))
            yield
            self.session.execute("SELECT set_config('search_path', %s, true)", usual)

    def objection(self, error: Exception) -> str | None:
        if isinstance(error, psycopg.Error) and (error.sqlstate or "").startswith(_OBJECTIONS):
            return error.diag.message_primary
        return None

    def after_rows(self) -> None:
        """Foreign keys and views are checked by queries, which need a plan."""
        self.session.execute(f"ANALYZE {self.table}")

    def reshaping(self, fit: Fit, reshape: Callable[[], None]) -> None:
        """No column changes its type while a view reads it."""
        views = self.design.own_views if getattr(fit, "widened", ()) else ()
        kept = {path: found[0] for path in views if (found := self.session.execute(_VIEW, *path))}
        if not kept or self.refusal([f"DROP VIEW {', '.join(map(self.session.whole_name, kept))}"]):
            kept = {}
        reshape()
        for statement, grants in kept.values():
            for each in (statement, *grants):
                self.session.execute(each)

    def advance(self, fit: Fit) -> None:
        session = self.session
        lasts = {session.whole_name(path): last for path, last in self.design.positions.items()}
        stored = {each.stored.name: self.traits(each).identity for each in fit.landings}
        for column, sequence in session.execute(catalog.SEQUENCES, *self.path) if any(stored.values()) else ():
            if (identity := stored.get(column)) and identity.next is not None:
                lasts.setdefault(sequence, identity.next - identity.step)
        for sequence, last in lasts.items():
            self.refusal(
                [
                    f"SELECT setval(seqrelid, {last}) FROM pg_sequence, {sequence} state "
                    f"WHERE seqrelid = {session.literal(sequence)}::regclass AND {last} BETWEEN seqmin AND seqmax "
                    f"AND ({last}::numeric - last_value) * sign(seqincrement::numeric) >= is_called::int"
                ]
            )

    def is_taken(self, kind: str, name: str) -> bool:
        return kind == "index" and bool(self.session.execute(f"SELECT {catalog.OID}", self.target[0], name)[0][0])

    def identity(self, landing: Landing, identity: Identity, part: Part) -> Part:
        """`advance` gives it its next value."""
        step = f"INCREMENT BY {identity.step}" if identity.step != 1 else ""
        if identity.step < 0:
            step += f" MAXVALUE {max(identity.next or -1, -1)}"
        if landing.declared in ("smallint", "integer", "bigint") and not landing.stored.nullable:
            manner = "ALWAYS" if identity.is_always else "BY DEFAULT"
            return replace(part, clause=f"GENERATED {manner} AS IDENTITY" + (f" ({step})" if step else ""))
        sequence = f"{self.session.quote(self.target[0])}.{self.free_name('index', f'{landing.stored.name}_seq', True)}"
        return replace(
            part,
            before=(f"CREATE SEQUENCE {sequence} {step}".strip(),),
            clause=f"DEFAULT nextval({self.session.literal(sequence)})",
            after=(f"ALTER SEQUENCE {sequence} OWNED BY {self.table}.{self.session.quote(landing.stored.name)}",),
        )

    def generated(self, landing: Landing, expression: str, part: Part) -> Part:
        return replace(part, clause=f"GENERATED ALWAYS AS ({expression}) STORED")

    def own_default(self, sql: str) -> str:
        if self.design.level != "all" and "nextval(" in sql:
            raise Untranslatable(
                Message("It draws from a sequence, which only ", Option("migrate --structure", "all"), " carries.")
            )
        return sql

    def constant(self, value: Constant, landing: Landing) -> str:
        return f"'\\x{value.hex()}'" if isinstance(value, bytes) else super().constant(value, landing)

    def now(self, now: Now) -> str:
        moment = "CURRENT_TIMESTAMP" if now.digits >= 6 else f"CURRENT_TIMESTAMP({now.digits})"
        if not now.digits:
            # A precision would round, where the source cuts.
            moment = "date_trunc('second', CURRENT_TIMESTAMP)"
        if now.shape == "instant":
            return moment
        clock = f"({moment} AT TIME ZONE 'UTC')" if now.is_utc else moment
        return f"to_char({clock}, 'YYYY-MM-DD HH24:MI:SS')" if now.shape == "text" else f"CAST({clock} AS {now.shape})"

    def new_uuid(self, landing: Landing) -> str:
        return "gen_random_uuid()"

    def on_update(self, landing: Landing, part: Part) -> Part:
        digits = re.search(r"\((\d)\)", part.original)
        now = self.now(Now(str(family_of(landing.source)), False, int(digits[1]) if digits else 0))
        column, name = self.session.quote(landing.stored.name), f"{ON_UPDATE_TRIGGER}{landing.stored.name}"
        function = self._beside(self._fitting(f"{ON_UPDATE_TRIGGER}{self.target[-1]}_{landing.stored.name}"))
        # A generated column has no value yet in NEW.
        computed = [each.stored.name for each, traits in self.columns.values() if traits.generated]
        new, old = (
            f"to_jsonb({row})" + "".join(f" - {self.session.literal(each)}" for each in computed)
            for row in ("NEW", "OLD")
        )
        body = (
            f"BEGIN IF NEW.{column} IS NOT DISTINCT FROM OLD.{column} AND {new} <> {old} "
            f"THEN NEW.{column} := {now}; END IF; RETURN NEW; END"
        )
        statements = (
            f"CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS {self.session.literal(body)}",
            f"CREATE TRIGGER {self.session.quote(self._fitting(name))} BEFORE UPDATE ON {self.table} "
            f"FOR EACH ROW EXECUTE FUNCTION {function}()",
        )
        return replace(part, after=statements).changed("A trigger sets it, which tod's own loads do not fire.")

    def enum(self, landing: Landing, labels: Sequence[str], part: Part) -> Part:
        return part if landing.declared != "text" else super().enum(landing, labels, part)

    def collation(self, names: Sequence[str], part: Part) -> Iterator[Part]:
        if not self.is_same:
            yield from super().collation(names, part)
        elif part.name != "citext":
            for name in names:
                clause = f"COLLATE {self.session.quote(part.name)}"
                yield Part("collation", name, clause, column=self.stored(name), clause=clause)
        elif changed := [name for name in names if self.columns[name][0].declared == "text"]:
            yield part.changed(f"The target lacks it, so {listed(changed)} and keys on it tell a from A.")

    def index(self, index: Index, part: Part) -> Part:
        if self.design.kind != types.KIND:
            return self._of_words(index, part) if index.method == "fulltext" else self._of_starts(index, part)
        terms = [f"({self.own(key.expression)})" if key.expression else self.term(key, index) for key in index.keys]
        name, words = self.free_name("index", index.name), Clause(index.sql, self.dialect)
        if index.is_constraint:
            statement = f"ALTER TABLE {self.table} ADD CONSTRAINT {name} {self.own(index.sql)}"
        else:
            rest = self.own(words.text(words.find("USING") or 0))
            statement = f"CREATE {'UNIQUE ' * index.is_unique}INDEX {name} ON {self.table} USING {rest}"
        breakers = self.repeats(terms, self.own(index.where or "")) if index.is_unique else None
        return replace(part, after=(statement,), breakers=breakers, shown=index.shown)

    def _of_starts(self, index: Index, part: Part) -> Part:
        """An ordered index would refuse a long value, of which the source's holds only the start."""
        long = [
            key
            for key in index.keys
            if key.prefix
            and key.column in self.columns
            and (declared_length(self.columns[key.column][0].source) or _LONGEST) > _INDEXED_CHARACTERS
        ]
        if index.is_unique or not long:
            return super().index(index, part)
        terms = [self.term(key, index) for key in index.keys]
        if len(terms) == 1:
            statement = f"CREATE INDEX {self.free_name('index', index.name)} ON {self.table} USING hash ({terms[0]})"
            return replace(part, after=(statement,)).changed("It is a hash index, which serves only =.")
        cut = [
            f"(substr({term}, 1, {key.prefix}))" if key in long else term
            for term, key in zip(terms, index.keys, strict=True)
        ]
        part = replace(part, after=(self.indexing(index, cut),))
        return part.changed(f"A query uses it for {listed(str(key.column) for key in long)} only through substr().")

    def _of_words(self, index: Index, part: Part) -> Part:
        texts = " || ' ' || ".join(f"coalesce({self.session.quote(self.stored(each))}, '')" for each in index.columns)
        name, words = self.free_name("index", index.name), f"to_tsvector('simple', {texts})"
        part = replace(part, after=(f"CREATE INDEX {name} ON {self.table} USING gin ({words})",))
        return part.changed(f"In place of MATCH, a query searches it with {words} @@ plainto_tsquery('simple', ...).")

    def folded(self, term: str, ignored: str) -> str | None:
        return f'lower({term} COLLATE "C")' if ignored == "ASCII case" else f"lower({term})"

    def constrained(self, part: Part, rule: str) -> Part:
        if self.is_same and not part.is_binding:
            return super().constrained(replace(part, breakers=None), f"{rule} NOT VALID")
        return super().constrained(part, rule)

    def reference(self, key: Reference, rule: str, part: Part) -> Part:
        rule = f"{rule}{' MATCH FULL' * key.is_full_match}{key.actions} {key.deferral}".strip()
        return self.constrained(part, f"CONSTRAINT {self.free_name('foreign key', key.name)} {rule}")

    def extra(self, extra: Extra) -> Part:
        part = super().extra(extra)
        if self.design.level == "all" and not self.design.is_premade and extra.kind not in ("trigger", "rule"):
            return part.left_out("Only the first run of a migration makes it.")
        return part

    def view(self, fit: Fit, query: str) -> Part:
        view, part = self.relation.view, super().view(fit, query)
        assert view
        if view.is_invoker and self.session.driver.info.server_version < 150000:
            raise Untranslatable("It reads with its user's rights, which takes PostgreSQL 15.")
        options = ["security_invoker"] * view.is_invoker + ["security_barrier"] * view.is_barrier
        options += [f"check_option = {view.check_option.lower()}"] if view.check_option else []
        start = f"CREATE VIEW {self.table} ({self.session.column_list(fit.schema.names)})"
        statement = start + (f" WITH ({', '.join(options)})" if options else "") + f" AS {query}"
        return Part("view", part.name, part.original, after=(statement,))

    def view_comment(self, part: Part) -> Part:
        return replace(part, after=(f"COMMENT ON VIEW {self.table} IS {self.session.literal(part.original)}",))

    def replacing(self, statements: Sequence[str], exists: bool) -> Sequence[str]:
        """In place if its columns allow, which keeps its grants and the views that read it."""
        in_place = [statements[0].replace("CREATE", "CREATE OR REPLACE", 1), *statements[1:]]
        return [] if exists and not self.refusal(in_place) else super().replacing(statements, exists)

    @classmethod
    def view_text(cls, session: Session, path: Names) -> str | None:
        assert isinstance(session, PostgresSession)
        (text,) = session.execute(f"SELECT pg_get_viewdef({catalog.OID})", *path)[0]
        # Casts come and go with the types of its tables' columns.
        return text and re.sub(r"::(character varying|double precision|\w+)|[()\s]", "", text)
