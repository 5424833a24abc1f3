/* Network addresses as people write them: "host:port" or "[v6]:port". */
#pragma once

#include "common/base/text.h"

typedef struct {
    char host[256]; /* with its brackets, if it has any */
    unsigned port;
} pt_address;

#define PT_ADDRESS_TEXT (sizeof(pt_address) + 8)

/* `what` names the option, for the error. */
pontis_error *pt_address_parse(const char *what, const char *text, size_t length, pt_address *out);
/* Calls `visit`, if any, with each of a comma-separated list, until one fails. */
pontis_error *pt_address_list_visit(const char *what, const char *list, pt_text_visitor *visit,
                                    void *context);
/* Whether only this machine can reach it. */
bool pt_address_is_loopback(const pt_address *address);
/* Opens a listening socket, and gives the address its real port. */
pontis_error *pt_address_listen(pt_address *address, int *out);
