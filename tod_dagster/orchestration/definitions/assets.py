"""Designed flows as graph-backed assets, a migration's copies as multi-assets, and broken documents as broken ones."""

from collections.abc import Iterable, Iterator, Mapping

from dagster import (
    AllPartitionMapping,
    AssetDep,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    DependencyDefinition,
    GraphDefinition,
    InputMapping,
    Nothing,
    OpDefinition,
    Out,
    OutputMapping,
    op,
)

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.partitions import Partitions
from tod_dagster.flows.versions import version_of
from tod_dagster.orchestration import naming
from tod_dagster.orchestration.definitions.automation import condition_of
from tod_dagster.orchestration.definitions.failures import failure
from tod_dagster.orchestration.definitions.ops import RESULT, copies_op, node_op, ports_of, rules_of
from tod_dagster.orchestration.definitions.partitions import partitions_def
from tod_dagster.orchestration.definitions.placement import Lineup
from tod_dagster.orchestration.definitions.specs import check_specs, target_spec
from tod_dagster.project.address import Address


def assets_of(catalog: Catalog, lineup: Lineup) -> Iterator[AssetsDefinition]:
    """Not through Dagster's decorators, which name outputs after the keys, and so refuse most addresses."""
    library = lineup.library
    for step in lineup.steps:
        if step.flow in library.broken_flows:
            yield broken_asset(lineup, "flow", step.flow, library.broken_flows[step.flow])
        elif not lineup.is_copy(flow := library.flows[step.flow]):
            yield _flow_asset(catalog, lineup, flow)
    for migration in lineup.copies:
        for share, flows in enumerate(lineup.divided(migration)):
            own = {f"target_{at}": flow for at, flow in enumerate(flows)}
            yield _copies_asset(catalog, lineup, migration, share, own)


def _inputs(keys: Iterable[AssetKey]) -> dict[AssetKey, str]:
    return {key: f"dataset_{index}" for index, key in enumerate(dict.fromkeys(keys))}


def _awaited(lineup: Lineup, targets: Iterable[Address]) -> list[AssetKey]:
    return list(dict.fromkeys(key for target in targets for key in (lineup.waits or {}).get(target, ())))


def _spec(catalog: Catalog, lineup: Lineup, flow: Flow, target: Address) -> AssetSpec:
    spec, sink = target_spec(catalog, target, [flow]), [*flow.sinks][flow.targets.index(target)]
    # Dagster lets a step wait only for what its assets depend on.
    more = {*_awaited(lineup, [target])} - {dep.asset_key for dep in spec.deps}
    spec = spec.replace_attributes(
        deps=[*spec.deps, *sorted(more)],
        code_version=version_of(catalog, flow, sink),
        automation_condition=condition_of(flow.automation) if flow.automation and not lineup.job else None,
    )
    return _partitioned(spec, lineup, flow, flow.partitions) if flow.partitions else spec


def _flow_asset(catalog: Catalog, lineup: Lineup, flow: Flow) -> AssetsDefinition:
    # One failed copy fails its whole step, after which Dagster would skip the readers of all. The loader skips fewer.
    sources = {
        name: own
        for name, node in flow.sources.items()
        if name in flow.used
        and ((own := [each for each in node.datasets if not (lineup.job and each in lineup.copied)]) or node.query)
    }
    # The first source to run reads the others at the same instant, so each waits for what any is to read.
    after = {key: f"after_{index}" for index, key in enumerate(_awaited(lineup, flow.targets))}
    reads = {
        name: after | {lineup.key(each): f"dataset_{index}" if index else "dataset" for index, each in enumerate(own)}
        for name, own in sources.items()
    }
    ops = {
        name: node_op(lineup, flow, name, [*(reads[name].values() if name in reads else ports_of(flow, name))])
        for name in flow.used
    }
    inputs, outputs, keys, checks = _inputs(key for each in reads.values() for key in each), [], {}, {}
    for index, (name, sink) in enumerate(flow.sinks.items()):
        outputs.append(OutputMapping(f"target_{index}", ops[name].name, RESULT))
        keys[f"target_{index}"] = lineup.key(sink.dataset)
        for check in check_specs(lineup.key(sink.dataset), rules_of(flow, name)):
            outputs.append(OutputMapping(f"{check.name}_{index}", ops[name].name, check.name))
            checks[f"{check.name}_{index}"] = check
    graph = GraphDefinition(
        naming.graph_name(lineup.scope, flow.name),
        description=flow.description,
        node_defs=list(ops.values()),
        dependencies={
            ops[name].name: {
                port: DependencyDefinition(ops[flow.outputs[link].node].name, flow.outputs[link].part or RESULT)
                for port, link in ports_of(flow, name).items()
            }
            for name in flow.used
        },
        input_mappings=[
            InputMapping(graph_input_name=inputs[key], mapped_node_name=ops[name].name, mapped_node_input_name=port)
            for name, ports in reads.items()
            for key, port in ports.items()
        ],
        output_mappings=outputs,
    )
    return AssetsDefinition(
        node_def=graph,
        keys_by_input_name={name: key for key, name in inputs.items()},
        keys_by_output_name=keys,
        check_specs_by_output_name=checks,
        specs=[_spec(catalog, lineup, flow, sink.dataset) for sink in flow.sinks.values()],
        can_subset=True,
    )


def _partitioned(spec: AssetSpec, lineup: Lineup, flow: Flow, partitions: Partitions) -> AssetSpec:
    """A flow reads all of a dataset. Only where both have the same partitions does one wait for its own alone."""
    library = lineup.library
    unlike = {
        lineup.key(dataset)
        for dataset in flow.datasets
        for name in library.writers.get(dataset, ())
        if library.flows[name].partitions not in (None, partitions)
    }
    deps = [
        AssetDep(each.asset_key, partition_mapping=AllPartitionMapping()) if each.asset_key in unlike else each
        for each in spec.deps
    ]
    return spec.replace_attributes(deps=deps, partitions_def=partitions_def(partitions, library.project.prefix))


def _copies_asset(
    catalog: Catalog, lineup: Lineup, migration: str, share: int, flows: Mapping[str, Flow]
) -> AssetsDefinition:
    """In a sequence it waits for no step, as one failed feeder would stop all its copies. The loader sees to those."""
    targets = {name: flow.targets[0] for name, flow in flows.items()}
    read = () if lineup.job else {dataset for flow in flows.values() for dataset in flow.datasets}
    inputs = _inputs([*map(lineup.key, sorted({*read} - {*targets.values()})), *_awaited(lineup, targets.values())])
    return AssetsDefinition(
        node_def=copies_op(lineup, migration, share, flows, list(inputs.values())),
        keys_by_input_name={name: key for key, name in inputs.items()},
        keys_by_output_name={name: lineup.key(target) for name, target in targets.items()},
        check_specs_by_output_name={
            f"{check.name}_{name}": check
            for name, target in targets.items()
            for check in check_specs(lineup.key(target), {})
        },
        specs=[_spec(catalog, lineup, flow, targets[name]) for name, flow in flows.items()],
        can_subset=True,
    )


def shared_checks(lineup: Lineup) -> Iterator[AssetsDefinition]:
    """The checks of the targets that only their flows' own jobs write. A code server fails without them."""
    library = lineup.library
    rules: dict[AssetKey, dict[str, str]] = {}
    for flow in (library.flows[name] for name in filter(library.shares_a_target, library.flows)):
        for name, sink in flow.sinks.items():
            rules.setdefault(lineup.key(sink.dataset), {}).update(rules_of(flow, name))
    specs = {
        f"check_{at}": spec for at, spec in enumerate(spec for each in rules.items() for spec in check_specs(*each))
    }
    if specs:
        outs = {name: Out(Nothing, is_required=False) for name in specs}
        about = "Does nothing. Each write evaluates these checks, in the job of its flow."
        declaring = OpDefinition(lambda *_: iter(()), naming.salted("tod_shared_checks", lineup.salt), {}, outs, about)
        yield AssetsDefinition(
            node_def=declaring,
            keys_by_input_name={},
            keys_by_output_name={},
            check_specs_by_output_name=specs,
            can_subset=True,
        )


def broken_asset(lineup: Lineup, kind: str, name: str, fault: str) -> AssetsDefinition:
    scope = lineup.scope if kind == "flow" else naming.salted(kind, lineup.salt)

    @op(name=naming.graph_name(scope, name), out=Out(Nothing), tags=lineup.tags(name))
    def broken() -> None:
        raise failure(fault)

    key = naming.broken_key(kind, name, lineup.library.project.prefix)
    spec = AssetSpec(key, description=f"This {kind} does not load. {fault}", group_name="broken", kinds={"yaml"})
    return AssetsDefinition(node_def=broken, keys_by_output_name={RESULT: key}, specs=[spec])
