"""A travel agent that streams. A booking that meets the request earns the cheapest such fare over the fare paid."""

from collections.abc import Callable
from functools import partial
from typing import Any

import otel_traj
from otel_traj_collector.demo.agent import Model
from otel_traj_collector.demo.model import OUTAGE, Script, at_once, call, cut_off, say
from otel_traj_collector.demo.task import Task, World

_Flight = dict[str, Any]

_FLIGHTS: list[_Flight] = [
    {"flight": "LX12", "to": "Lisbon", "arrives": "09:40", "stops": 0, "fare": 240},
    {"flight": "LX14", "to": "Lisbon", "arrives": "11:15", "stops": 1, "fare": 180},
    {"flight": "LX18", "to": "Lisbon", "arrives": "21:05", "stops": 0, "fare": 95},
    {"flight": "OS31", "to": "Oslo", "arrives": "13:30", "stops": 0, "fare": 160},
    {"flight": "OS35", "to": "Oslo", "arrives": "17:50", "stops": 2, "fare": 110},
    {"flight": "RM77", "to": "Rome", "arrives": "15:20", "stops": 0, "fare": 130},
]
_FORECASTS = {"Lisbon": "19 °C, showers", "Oslo": "4 °C, sleet", "Rome": "24 °C, sunny"}


def _airline(suits: Callable[[_Flight], bool], _model: Model) -> World:
    booked: list[_Flight] = []

    @otel_traj.tool
    def search_flights(city: str) -> list[_Flight]:
        """Tomorrow's flights to a city."""
        return [flight for flight in _FLIGHTS if flight["to"] == city]

    @otel_traj.tool
    def get_forecast(city: str) -> str:
        """Tomorrow's weather in a city."""
        return _FORECASTS[city]

    @otel_traj.tool
    def book_flight(flight: str) -> str:
        """Book a seat, by flight number."""
        booked.append({each["flight"]: each for each in _FLIGHTS}[flight])
        return f"Booked {flight}."

    def check(_answer: str) -> float:
        if len(booked) != 1 or not suits(booked[0]):
            return 0.0
        return float(min(flight["fare"] for flight in _FLIGHTS if suits(flight)) / booked[0]["fare"])

    return World((search_flights, get_forecast, book_flight), check)


def _task(group: str, request: str, suits: Callable[[_Flight], bool], *scripts: Script) -> Task:
    return Task(
        agent_id="travel",
        instructions="You book tomorrow's flights. Book the cheapest one that meets the request, without asking back.",
        group=group,
        request=request,
        new_world=partial(_airline, suits),
        scripts=scripts,
        stream=True,
    )


_TO_LISBON = call("search_flights", city="Lisbon")
_TO_OSLO = call("search_flights", city="Oslo")
_FORECAST_FOR_BOTH = at_once(call("get_forecast", city="Lisbon"), call("get_forecast", city="Rome"))

TASKS = [
    _task(
        "lisbon-by-noon",
        "Get me to Lisbon before noon tomorrow.",
        lambda flight: flight["to"] == "Lisbon" and flight["arrives"] < "12:00",
        [_TO_LISBON, call("book_flight", flight="LX14"), say("You are on LX14 for 180, landing at 11:15.")],
        [_TO_LISBON, call("book_flight", flight="LX12"), say("I booked LX12 for 240. It lands at 09:40.")],
        [_TO_LISBON, call("book_flight", flight="LX18"), say("I found a bargain: LX18 for only 95.")],
    ),
    _task(
        "oslo-direct",
        "Book a direct flight to Oslo, and tell me what to wear.",
        lambda flight: flight["to"] == "Oslo" and flight["stops"] == 0,
        [
            at_once(_TO_OSLO, call("get_forecast", city="Oslo")),
            call("book_flight", flight="OS31"),
            say("You are on OS31, direct, for 160. Expect 4 °C and sleet, so bring a warm raincoat."),
        ],
        [_TO_OSLO, call("book_flight", flight="OS35"), say("OS35 is booked for 110. Dress warmly.")],
        [OUTAGE],
    ),
    _task(
        "warmer-city",
        "Fly me to Lisbon or Rome, whichever is warmer tomorrow.",
        lambda flight: flight["to"] == "Rome",
        [
            _FORECAST_FOR_BOTH,
            call("search_flights", city="Rome"),
            call("book_flight", flight="RM77"),
            say("Rome will be 24 °C and Lisbon 19 °C, so I booked RM77 to Rome for 130."),
        ],
        [_TO_LISBON, call("book_flight", flight="LX18"), say("Lisbon is usually warmer. You are on LX18.")],
        [_FORECAST_FOR_BOTH, cut_off("Both cities have much to offer at this time of year. Lisbon, built on seven")],
    ),
]
