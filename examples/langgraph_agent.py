"""A LangGraph agent with one tool."""

import os

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def get_weather(city: str) -> str:
    """Look up the weather in a city."""
    return f"14 C and cloudy in {city}"


model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini")).bind_tools([get_weather])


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
    print(result["messages"][-1].content)
