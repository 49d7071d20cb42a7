"""What `otel-traj export` writes trains a real model with TRL. Run by `make test-formats`."""

import tempfile
from pathlib import Path

import msgspec
import pytest
import torch
import trl
from datasets import load_dataset

from otel_traj import Client
from otel_traj.store.embedded import EmbeddedServer
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.cli_in_process import otel_traj
from support.spans import assistant, call, result, system, user
from support.training import LOOKUP, offering, run_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# SmolLM2's own template drops tool calls. This one has the same special tokens.
TEMPLATE = Path(trl.__file__).parent / "chat_templates/qwen2_5_training.jinja"
REQUESTS = ("Where is order {}?", "Has my parcel {} left yet?", "Any news on {}?")
STATES = ("packed", "shipped", "delayed", "delivered")


def tracked(number):
    """A run about an order of its own, which no other run names."""
    order, state = 100 + 37 * number, STATES[number % len(STATES)]

    def script(tracing):
        history = [system("Be brief."), user(REQUESTS[number % len(REQUESTS)].format(order))]
        asks = assistant(None, call("c1", order=order))
        tracing.chat(history, asks, **offering(LOOKUP))
        answer = assistant(f"Order {order} is {state}.")
        tracing.chat([*history, asks, result("c1", f"state={state}")], answer, **offering(LOOKUP))

    return msgspec.to_builtins(run_of(script, group=f"order-{order}", reward=1))


@pytest.fixture
def rows(tmp_path):
    files = {split: str(tmp_path / f"{split}.jsonl") for split in ("train", "validation")}
    # Not under pytest's own folder, which root's unprivileged Postgres cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with (
            EmbeddedServer(Path(folder)) as postgres,
            running(Settings(port=0, database_url=postgres.url(), processing=False)) as service,
            Client(service.url) as client,
        ):
            client.import_(map(tracked, range(12)))
            split = ["--validation-share", 0.25, "--validation-output", files["validation"]]
            otel_traj("export", "--url", service.url, "--to", "trl-sft", "-o", files["train"], *split)
    return load_dataset("json", data_files=files, cache_dir=str(tmp_path))


@pytest.mark.timeout(900)
def test_a_few_steps_lower_the_loss_on_held_out_runs(rows, tmp_path):
    torch.set_num_threads(1)
    config = trl.SFTConfig(
        output_dir=str(tmp_path),
        chat_template_path=str(TEMPLATE),
        assistant_only_loss=True,
        max_steps=5,
        per_device_train_batch_size=1,
        learning_rate=2e-4,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = trl.SFTTrainer(MODEL, args=config, train_dataset=rows["train"], eval_dataset=rows["validation"])

    decode, orders = trainer.processing_class.decode, {}
    for split, prepared in (("train", trainer.train_dataset), ("validation", trainer.eval_dataset)):
        orders[split] = [row["completion"][0]["tool_calls"][0]["function"]["arguments"]["order"] for row in rows[split]]
        for order, example in zip(orders[split], prepared, strict=True):
            batch = trainer.data_collator([example])
            seen, trained = decode(batch["input_ids"][0]), decode(batch["labels"][batch["labels"] >= 0])
            assert f'{{"name": "lookup", "arguments": {{"order": {order}}}}}' in trained
            assert f"Order {order} is" in trained
            # The tool's definition and its result are read, but not learnt.
            assert [(text in seen, text in trained) for text in ('"parameters"', "state=")] == [(True, False)] * 2
    assert set(orders["train"]).isdisjoint(orders["validation"])

    before = trainer.evaluate()["eval_loss"]
    seconds = trainer.train().metrics["train_runtime"]
    after = trainer.evaluate()["eval_loss"]
    print(f"Loss on {len(orders['validation'])} held-out runs: {before:.3f}, and {after:.3f} after {seconds:.0f} s")
    assert after < before / 2
