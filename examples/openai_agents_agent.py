"""An OpenAI Agents SDK agent with one tool."""

import os
import sys

from agents import Agent, Runner, function_tool


@function_tool
def get_weather(city: str) -> str:
    """Look up the weather in a city."""
    return f"14 C and cloudy in {city}"


agent = Agent(
    name="weather",
    instructions="You report the weather.",
    model=os.environ.get("MODEL") or sys.exit("Set MODEL to the name of the model to use."),
    tools=[get_weather],
)

if __name__ == "__main__":
    print(Runner.run_sync(agent, "What is the weather in Paris?").final_output)
