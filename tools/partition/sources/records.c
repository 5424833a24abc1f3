#include "tools/partition/sources/records.h"

#include "common/cli/program.h"

pontis_error *pt_records_fill(pt_reader *input, size_t wanted, pt_progress *progress) {
    while (!input->ended && pt_reader_unread(input).length < wanted) {
        const uint64_t position = input->source->position;
        pontis_error *err = pt_check_stop();
        if (!err) err = pt_reader_fill(input);
        if (!err) err = pt_buffer_append(&input->window, "", 1);
        if (err) return err;
        input->window.size--;
        pt_progress_add(progress, input->source->position - position, NULL);
    }
    return NULL;
}
