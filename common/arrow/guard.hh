/* The edge between C and Arrow: no exception may cross it. */
#pragma once

#include <arrow/status.h>

#include "common/arrow/module.h"

/* Runs `work`, which gives a Status. */
template <typename Work> bool pt_guard(pt_arrow_message *why, Work work) {
    try {
        const arrow::Status status = work();
        if (!status.ok()) snprintf(why->text, sizeof why->text, "%s", status.message().c_str());
        return status.ok();
    } catch (const std::exception &failure) {
        snprintf(why->text, sizeof why->text, "%s", failure.what());
        return false;
    }
}
