/* The little XML that stores speak, through expat. */
#pragma once

#include "common/base/buffer.h"

/* Gets each element as it ends, with its parent's name and the text after its last child. */
typedef pontis_error *pt_xml_visitor(void *context, const char *parent, const char *name, char *text);

pontis_error *pt_xml_visit(const char *document, size_t size, pt_xml_visitor *visit, void *context);

typedef struct {
    char text[1024];
} pt_xml_text;

/* The text of the first element of that name, or "" if there is none or the document is no XML. */
pt_xml_text pt_xml_find(const pt_buffer *document, const char *name);
