#include "common/io/object_store/xml.h"

#include <expat.h>
#include <limits.h>

#define MAX_DEPTH 16

typedef struct {
    pt_xml_visitor *visit;
    void *context;
    size_t depth;
    char names[MAX_DEPTH][64];
    pt_buffer text;
    pontis_error *err;
} reading;

static void on_start(void *context, const char *name, const char **attributes) {
    (void)attributes;
    reading *state = context;
    if (++state->depth < MAX_DEPTH) snprintf(state->names[state->depth], sizeof *state->names, "%s", name);
    state->text.size = 0;
}

static void on_text(void *context, const char *text, int length) {
    reading *state = context;
    if (!state->err) state->err = pt_buffer_append(&state->text, text, (size_t)length);
}

static void on_end(void *context, const char *name) {
    reading *state = context;
    on_text(state, "", 1);
    if (--state->depth < MAX_DEPTH && !state->err)
        state->err = state->visit(state->context, state->names[state->depth], name, state->text.data);
    state->text.size = 0;
}

pontis_error *pt_xml_visit(const char *document, size_t size, pt_xml_visitor *visit, void *context) {
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser) return pt_out_of_memory();
    reading state = {.visit = visit, .context = context};
    XML_SetUserData(parser, &state);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    if (XML_Parse(parser, document, (int)PT_MIN(size, INT_MAX), true) != XML_STATUS_OK && !state.err)
        state.err = PT_ERROR(PT_EDATA, "line %lu is not XML: %s", XML_GetCurrentLineNumber(parser),
                             XML_ErrorString(XML_GetErrorCode(parser)));
    XML_ParserFree(parser);
    pt_buffer_free(&state.text);
    return state.err;
}

typedef struct {
    const char *name;
    pt_xml_text found;
} search;

static pontis_error *keep_first(void *context, const char *parent, const char *name, char *text) {
    (void)parent;
    search *wanted = context;
    char *found = wanted->found.text;
    if (!*found && !strcmp(name, wanted->name)) snprintf(found, sizeof wanted->found.text, "%s", text);
    return NULL;
}

pt_xml_text pt_xml_find(const pt_buffer *document, const char *name) {
    search wanted = {.name = name};
    const char *text = document->data;
    size_t size = document->size;
    /* S3 sends these to keep a slow request alive, and XML allows none before its declaration. */
    for (; size && (*text == ' ' || *text == '\r' || *text == '\n'); size--) text++;
    pt_error_free(pt_xml_visit(text, size, keep_first, &wanted));
    return wanted.found;
}
