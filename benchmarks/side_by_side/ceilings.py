"""The most that the API server allows: the same pods placed with no deciding at all, on the same cores."""

from collections.abc import Awaitable, Callable

from benchmarks.side_by_side import workloads
from benchmarks.side_by_side.meter import Meter, Result
from benchmarks.side_by_side.stage import Images, Stage, together
from benchmarks.side_by_side.watcher import bound_pods
from berth.kube.resources import PODS

BIND, CREATE_THEN_BIND, CREATE_ON_NODE = "bind", "create-then-bind", "create-with-nodeName"
WAYS = (BIND, CREATE_THEN_BIND, CREATE_ON_NODE)


async def ceiling(images: Images, way: str) -> Result:
    """Bare requests from the harness. The clock runs from the first request to the last bind."""
    async with images.stage() as stage:
        template = workloads.template(way)

        def node(index: int) -> str:
            return workloads.node_name(index % stage.sizes.nodes)

        async def create(index: int) -> None:
            await stage.create(PODS, workloads.pod(f"pod-{index}", template))

        async def bind(index: int) -> None:
            binding = {"metadata": {"name": f"pod-{index}"}, "target": {"kind": "Node", "name": node(index)}}
            await stage.client.post(PODS.path(workloads.NAMESPACE, f"pod-{index}", "binding"), binding)

        async def create_then_bind(index: int) -> None:
            await create(index)
            await bind(index)

        async def create_on_node(index: int) -> None:
            await stage.create(PODS, workloads.pod(f"pod-{index}", template, nodeName=node(index)))

        if way == BIND:
            await together(map(create, range(stage.sizes.pods)))
        steps = {BIND: bind, CREATE_THEN_BIND: create_then_bind, CREATE_ON_NODE: create_on_node}
        return await _time(stage, way, steps[way])


async def _time(stage: Stage, tag: str, place: Callable[[int], Awaitable[None]]) -> Result:
    count = stage.sizes.pods
    async with bound_pods(stage, tag) as bound:
        meter = await Meter.ready(stage)
        await together(map(place, range(count)))
        return await meter.result(count, await bound.until(count))
