"""A story-writing agent learns what its editor likes, and a trial shows whether that helped."""

import itertools
import os
import sys

import openai
import stand_in

import otel_traj

AGENT = "story-writer"
MOST_STORIES = 200

HEROES = ["a fox", "a baker", "a robot", "an astronaut", "a ghost", "a tailor", "a whale"]
PLOTS = ["loses a key", "finds a map", "misses the last boat", "gets a letter", "hears a bell"]
REQUESTS = itertools.cycle(f"Write a story about {hero} who {plot}." for plot in PLOTS for hero in HEROES)

MODEL = os.environ.get("MODEL")
llm = openai.OpenAI() if MODEL else stand_in.client()
service = otel_traj.Client()


def write(request: str) -> str:
    """The agent. All that it knows of the editor comes from its playbook."""
    reply = llm.chat.completions.create(
        model=MODEL or "stand-in",
        messages=[
            {"role": "system", "content": f"You write stories for a magazine.\n\n{otel_traj.playbook()}"},
            {"role": "user", "content": request},
        ],
    )
    return reply.choices[0].message.content or ""


def edit(story: str) -> dict[str, str]:
    """The editor's complaints. A story with none is accepted."""
    complaints = {}
    first_line, _, rest = story.strip().partition("\n")
    if not rest or len(first_line.split()) > 10:
        complaints["title"] = "It needs a title."
    if '"' not in rest and "“" not in rest:
        complaints["dialogue"] = "Where is the dialogue?"
    if len(story.split()) > 80:
        complaints["length"] = "Too long, keep it under 80 words."
    return complaints


def submit(count: int) -> int:
    """Records so many stories, each with the editor's answer. Returns how many were accepted."""
    accepted = 0
    for request in itertools.islice(REQUESTS, count):
        with otel_traj.run(agent_id=AGENT, task=request) as run:
            complaints = edit(write(request))
            for name, comment in complaints.items():
                run.feedback(name, 0, comment=comment)
            run.reward(0 if complaints else 1)
        accepted += not complaints
    if not (otel_traj.flush() and service.wait()):
        sys.exit("The stories were not stored. `otel-traj doctor` says why.")
    return accepted


def main() -> None:
    print(f"The writer is {MODEL or 'a STAND-IN, not a language model. Set MODEL for a real one'}.")
    service.wait()  # Fails at once if no service runs.
    otel_traj.instrument()

    print("\n1. Record")
    print(f"The editor accepted {submit(12)} of 12 stories.")

    print("\n2. See why runs fail: each counts under its first complaint")
    for mode in service.failures(agent_id=AGENT)["modes"]:
        print(f"{mode['count']:3}  {mode['title']}")

    print("\n3. Learn")
    learnt = service.learn(AGENT)
    for change in learnt["edits"]:
        print(f"{change['kind']}: {change['text']}  ({change['reason']})")
    print(learnt["notice"])
    if learnt["result"] == "unchanged" and not service.playbook(AGENT)["on_trial"]:
        return

    print("\n4. Try it: chance decides which runs get the new playbook")
    for _ in range(MOST_STORIES // 10):
        submit(10)
        version = service.playbook(AGENT)["versions"][-1]
        trial = version["trial"]
        low, high = trial["interval"]
        print(f"{trial['new']['runs'] + trial['control']['runs']:3} runs: a gain of {low:+.0%} to {high:+.0%}")
        if trial["verdict"] != "undecided":
            break

    print(f"\n5. The verdict: {trial['verdict']}")
    for name, side in (("With", trial["new"]), ("Without", trial["control"])):
        print(f"{name} version {version['version']}: {side['score'] or 0:.0%} of {side['runs']} stories accepted.")
    print(f"Version {version['version']} is {version['state'].replace('_', ' ')}.")


if __name__ == "__main__":
    try:
        main()
    except (otel_traj.Error, openai.OpenAIError) as error:
        sys.exit(str(error))
