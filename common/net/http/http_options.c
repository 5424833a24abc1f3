#include "common/net/http/http_server.h"

#define AT(member) offsetof(pt_http_settings, member)

const pt_option pt_http_options[] = {
    {"listen", PT_OPTION_TEXT, AT(listen), "HOST:PORT", "127.0.0.1:8080",
     .help = "Port 0 is a free one. Use 0.0.0.0 to let other machines in."},
    {"http_listen", PT_OPTION_TEXT, AT(http_listen), "HOST:PORT",
     .help = "Serve /metrics, /healthz and /ready here too, without TLS or credentials."},
    {"token_file", PT_OPTION_TEXT, AT(security.token_file), "FILE",
     .help = "Holds a bearer token that lets callers in; or put that in $PONTIS_TOKEN."},
    {"listen_tls", PT_OPTION_CHOICE, AT(security.listen_tls), "auto|server|off", "auto",
     .help = "With auto, a certificate turns TLS on, and authorities make callers show a certificate or the "
             "token. With server, no caller is asked for a certificate. With off, it speaks plain HTTP."},
    {"listen_cert", PT_OPTION_TEXT, AT(security.listen_cert), "FILE",
     .help = "The certificate chain that callers see, in place of --tls_cert; or $PONTIS_LISTEN_CERT."},
    {"listen_key", PT_OPTION_TEXT, AT(security.listen_key), "FILE",
     .help = "Its private key; or $PONTIS_LISTEN_KEY."},
    {"listen_ca", PT_OPTION_TEXT, AT(security.listen_ca), "FILE",
     .help = "The authorities of callers' certificates, in place of --tls_ca; or $PONTIS_LISTEN_CA."},
    {"max_request_bytes", PT_OPTION_BYTES, AT(max_request_bytes), "BYTES", "4M", .least = 1024,
     .most = 1 << 30, .help = "A larger request gets 413."},
    {"max_queue", PT_OPTION_COUNT, AT(max_queue), "N", "1024", .least = 1,
     .help = "While this many requests wait for a thread, more get 429."},
    {"max_memory_in_flight", PT_OPTION_BYTES, AT(max_memory_in_flight), "BYTES", "256M", .least = 1024,
     .help = "While requests and replies take more, callers get 429."},
    {"max_connections", PT_OPTION_COUNT, AT(max_connections), "N", "4096", .least = 1, .most = 1 << 20,
     .help = "At this many, idle and slow ones are closed to make room."},
    {"request_timeout", PT_OPTION_REAL, AT(request_timeout), "SECONDS", "10", .least = 0.001, .most = 1e6,
     .help = "A request without an answer by then gets 503. A caller has as long to send a body, and to take "
             "a reply."},
    {"idle_timeout", PT_OPTION_REAL, AT(idle_timeout), "SECONDS", "75", .least = 0.1, .most = 1e6,
     .help = "A connection without a request for this long is closed."},
    {"drain_delay", PT_OPTION_REAL, AT(drain_delay), "SECONDS", "0", .most = 1e6,
     .help = "How long it still takes connections once it is told to stop, while /ready gives 503."},
    {"drain_timeout", PT_OPTION_REAL, AT(drain_timeout), "SECONDS", "10", .most = 1e6,
     .help = "How long open requests may take after that."},
    {0},
};
