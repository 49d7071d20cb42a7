"""A loopback server that answers every HTTP method with one function."""

from support.llm import ScriptedServer


class AnyMethodServer(ScriptedServer):
    """Each request has a `method` too. `respond(request)` gives the answer."""

    def __init__(self, respond):
        super().__init__(respond)

        class Handler(self._server.RequestHandlerClass):
            def do_POST(self):
                self.headers[":method"] = self.command
                super().do_POST()

            do_GET = do_PUT = do_PATCH = do_POST

        self._server.RequestHandlerClass = Handler

    def _answer(self, request):
        request.method = request.headers.pop(":method")
        return super()._answer(request)
