#include "common/io/object_store/xml.h"

#include <expat.h>
#include <limits.h>

#include "common/base/buffer.h"

#define DEEPEST 16

typedef struct {
    pt_xml_visitor *visit;
    void *context;
    size_t depth;
    char names[DEEPEST][64];
    pt_buffer text;
    pontis_error *err;
} reading;

static void on_start(void *context, const char *name, const char **attributes) {
    (void)attributes;
    reading *state = context;
    if (++state->depth < DEEPEST) snprintf(state->names[state->depth], sizeof *state->names, "%s", name);
    state->text.size = 0;
}

static void on_text(void *context, const char *text, int length) {
    reading *state = context;
    if (!state->err) state->err = pt_buffer_append(&state->text, text, (size_t)length);
}

static void on_end(void *context, const char *name) {
    reading *state = context;
    on_text(state, "", 1);
    if (--state->depth < DEEPEST && !state->err)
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
    char *out;
    size_t room;
} search;

static pontis_error *keep_first(void *context, const char *parent, const char *name, char *text) {
    (void)parent;
    const search *wanted = context;
    if (!*wanted->out && !strcmp(name, wanted->name)) snprintf(wanted->out, wanted->room, "%s", text);
    return NULL;
}

void pt_xml_find(const char *document, size_t size, const char *name, char *out, size_t room) {
    *out = '\0';
    /* S3 sends these to keep a slow request alive, and XML allows none before its declaration. */
    for (; size && (*document == ' ' || *document == '\r' || *document == '\n'); size--) document++;
    pt_error_free(
        pt_xml_visit(document, size, keep_first, &(search){.name = name, .out = out, .room = room}));
}
