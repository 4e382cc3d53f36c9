"""Drives `yori-code mcp` with the official client. mcp.rs starts the model and the workspace."""

import os
import sys

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client


def server(*flags):
    return stdio_client(StdioServerParameters(command=sys.argv[1], args=["mcp", *flags], env=dict(os.environ)))


def wire(model):
    return model.model_dump(by_alias=True)


async def main():
    async with server() as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = {tool.name: wire(tool) for tool in (await session.list_tools()).tools}
        hints = {name: (t["annotations"]["readOnlyHint"], t["annotations"]["destructiveHint"]) for name, t in tools.items()}
        assert [hints[name] for name in ("lense", "probe", "task", "undo")] == [(True, False), (True, False), (False, True), (False, False)]
        assert "forbids edit_file" in tools["lense"]["description"]
        assert tools["probe"]["inputSchema"]["required"] == ["question"]

        progress = []

        async def note(done, total, message):
            progress.append(message)

        # The client checks each result against the tool's output schema.
        result = wire(await session.call_tool("lense", {"files": ["a.py"], "steps": ["logic"]}, progress_callback=note))
        assert result["structuredContent"]["output"]["findings"][0]["title"] == "A nit", result
        assert progress == ["logic: started", "logic: ok"], progress

        for widening in ({"yes": True}, {"backend": "sdk"}, {"allow_secret": ".env"}):
            result = wire(await session.call_tool("task", {"instruction": "go", **widening}))
            assert result["isError"] and result["structuredContent"]["status"] == "refused", result
        run = wire(await session.call_tool("task", {"instruction": "go"}))["structuredContent"]
        assert os.path.exists("made") and not os.path.exists(".mcp.json")
        shown = wire(await session.call_tool("show", {"run": run["run_id"]}))["structuredContent"]
        assert "+++ b/made" in shown["output"]["diff"], shown
        assert not wire(await session.call_tool("undo", {}))["isError"]
        assert not os.path.exists("made")
        assert wire(await session.call_tool("undo", {}))["isError"]

        with anyio.fail_after(120):
            async with anyio.create_task_group() as calls:
                calls.start_soon(session.call_tool, "probe", {"question": "stall forever"})
                while not os.path.exists("../stalled"):
                    await anyio.sleep(0.05)
                calls.cancel_scope.cancel()
            while b"interrupted" not in (await anyio.run_process([sys.argv[1], "runs"])).stdout:
                await anyio.sleep(0.1)

    async with server("--yes", "task") as streams, ClientSession(*streams) as session:
        await session.discover()
        assert wire(await session.call_tool("show", {"run": run["run_id"]}))["isError"]
        await session.call_tool("task", {"instruction": "go"})
        assert os.path.exists(".mcp.json")


anyio.run(main)
