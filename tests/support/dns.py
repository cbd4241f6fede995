"""A name server on loopback that stands in for a headless Service."""

from contextlib import contextmanager

from dnslib import QTYPE, RR, A
from dnslib.server import DNSLogger, DNSServer


@contextmanager
def name_server(hosts, asked=None):
    """Gives the gRPC target, less its port, of a name whose addresses are the list `hosts`."""

    class Resolver:
        def resolve(self, request, handler):
            reply = request.reply()
            if request.q.qtype == QTYPE.A:
                if asked is not None:
                    asked.append(request.q.qname)
                reply.add_answer(*(RR(request.q.qname, rdata=A(host), ttl=0) for host in hosts))
            return reply

    server = DNSServer(Resolver(), "127.0.0.1", 0, logger=DNSLogger(logf=lambda _: None))
    server.start_thread()
    try:
        yield f"dns://127.0.0.1:{server.server.server_address[1]}/replicas.test"
    finally:
        server.stop()
