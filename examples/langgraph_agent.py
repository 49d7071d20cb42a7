"""A LangGraph agent with one tool."""

import os
import sys

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def get_weather(city: str) -> str:
    """Look up the weather in a city."""
    return f"14 C and cloudy in {city}"


name = os.environ.get("MODEL") or sys.exit("Set MODEL to the name of the model to use.")
# OpenAI's reasoning models refuse tools on Chat Completions, and some other servers have nothing else.
api = os.environ.get("API") or ("chat" if os.environ.get("OPENAI_BASE_URL") else "responses")
model = ChatOpenAI(model=name, use_responses_api=api == "responses").bind_tools([get_weather])


def ask_model(state: MessagesState) -> dict:
    return {"messages": [model.invoke([("system", "You report the weather."), *state["messages"]])]}


graph = StateGraph(MessagesState)
graph.add_node("model", ask_model)
graph.add_node("tools", ToolNode([get_weather]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")

if __name__ == "__main__":
    result = graph.compile().invoke({"messages": [("user", "What is the weather in Paris?")]})
    print(result["messages"][-1].text)
