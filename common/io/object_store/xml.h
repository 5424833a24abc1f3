/* The little XML that stores speak, through expat. */
#pragma once

#include "common/base/error.h"

/* Gets each element as it ends, with its parent's name and the text after its last child. */
typedef pontis_error *pt_xml_visitor(void *context, const char *parent, const char *name, char *text);

pontis_error *pt_xml_visit(const char *document, size_t size, pt_xml_visitor *visit, void *context);
/* Copies the text of the first element of that name, or "" if there is none or the document is no XML. */
void pt_xml_find(const char *document, size_t size, const char *name, char *out, size_t room);
