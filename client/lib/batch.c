/*
 * A batch takes two rounds. The first compiles every source, of all requests, side by side. The
 * second links those requests that have link inputs. So each unit and each link is an entry of its
 * own, and an edit to one unit compiles that one alone.
 */
#include "client/lib/batch.h"

#include <stdlib.h>

#include "client/lib/base/deadline.h"
#include "client/lib/encode.h"
#include "client/lib/exchange.h"
#include "client/lib/personalize.h"
#include "proto/cuda/input_kind.h"

struct plan {
    kcache_request request;
    uint64_t features; /* COMPILE_IN_PIECES, unless the daemon has refused that */
    bool is_link;
    struct rpc *units; /* one for each input that is a source */
    size_t unit_count;
    struct rpc *link;
};

static size_t input_count(const kcache_request *request) {
    return request->link_count + (request->source != NULL);
}

/* The request's own source is the first. */
static struct link_record input_at(const kcache_request *request, size_t index) {
    if (request->source && index-- == 0)
        return (struct link_record){.name = span_text(request->name),
                                    .bytes = request_source(request)};
    const kcache_link_input *input = &request->links[index];
    return (struct link_record){.name = span_text(input->name),
                                .bytes = span_of(input->data, input->size)};
}

static bool is_source(const kcache_request *request, struct link_record input) {
    bool is_for_nvrtc_as_it_is = (request->flags & KCACHE_REQUEST_RAW) && request->link_count == 0;
    return is_for_nvrtc_as_it_is || input_kind_of(input.bytes) == INPUT_SOURCE;
}

static void count_units(struct plan *plan) {
    for (size_t i = 0; i < input_count(&plan->request); i++)
        plan->unit_count += is_source(&plan->request, input_at(&plan->request, i));
    plan->is_link = plan->request.link_count > 0 || plan->unit_count == 0;
}

static void prepare_units(const struct plan *plan, struct workdir *workdir) {
    struct rpc *rpc = plan->units;
    for (size_t i = 0; plan->unit_count > 0 && i < input_count(&plan->request); i++) {
        struct link_record input = input_at(&plan->request, i);
        if (!is_source(&plan->request, input))
            continue;
        struct compile_message own = {.source = input.bytes,
                                      .name = input.name,
                                      .flags = plan->features | (plan->is_link ? COMPILE_UNIT : 0)};
        rpc->type = MESSAGE_COMPILE;
        rpc->error = request_encode(&plan->request, own, workdir, rpc);
        rpc++;
    }
}

static kcache_error *prepare_link(const struct plan *plan, struct workdir *workdir) {
    SCOPED_BUFFER(inputs);
    struct rpc *unit = plan->units;
    for (size_t i = 0; i < input_count(&plan->request); i++) {
        struct link_record input = input_at(&plan->request, i);
        if (is_source(&plan->request, input)) {
            if (unit->error)
                return error_copy(unit->error);
            /* The link's key must not hold a generated name. */
            input = (struct link_record){plan->request.any_name_count ? span_text("a source")
                                                                      : input.name,
                                         unit->module->bytes, true};
            unit++;
        }
        wire_list_add_message(&inputs, &link_schema, &input);
    }
    struct compile_message own = {.name = input_at(&plan->request, 0).name,
                                  .link_inputs = buffer_span(&inputs)};
    return inputs.failed ? error_no_memory()
                         : request_encode(&plan->request, own, workdir, plan->link);
}

static void gather_explanation(struct buffer *out, struct span name, const struct rpc *rpc) {
    if (rpc->explanation.size > 0)
        buffer_printf(out, "%s%.*s: %.*s", out->size ? "\n" : "", SPAN_FORMAT(name),
                      SPAN_FORMAT(buffer_span(&rpc->explanation)));
}

/* What the units have to say goes to the link, which stands for the request. */
static void gather_from_units(const struct plan *plan) {
    struct rpc *link = plan->link;
    const struct rpc *unit = plan->units;
    struct buffer explanation = {0};
    for (size_t i = 0; i < input_count(&plan->request); i++) {
        struct link_record input = input_at(&plan->request, i);
        if (!is_source(&plan->request, input))
            continue;
        gather_explanation(&explanation, input.name, unit);
        if (link->module && unit->module) {
            link->module->compile_us += unit->module->compile_us;
            if (unit->module->origin <= KCACHE_ORIGIN_JOINED &&
                unit->module->origin < link->module->origin)
                link->module->origin = unit->module->origin;
        }
        unit++;
    }
    gather_explanation(&explanation, span_text("the link"), link);
    buffer_free(&link->explanation);
    link->explanation = explanation;
}

static void conclude(const struct plan *plan, kcache_module **module, kcache_error **error) {
    struct rpc *last = plan->is_link ? plan->link : plan->units;
    if (plan->is_link)
        gather_from_units(plan);
    struct amendment amendment = {buffer_span(&last->notes), buffer_span(&last->explanation),
                                  plan->request.any_names, plan->request.any_name_count};
    *error = last->error ? error_personalized(last->error, &amendment)
                         : module_personalize(last->module, &amendment);
    if (!*error) {
        *module = last->module;
        last->module = NULL;
    }
}

static void run_plans(kcache_client *client, struct plan *plans, size_t count, struct rpc *rpcs,
                      size_t unit_count, uint64_t deadline) {
    struct rpc *next_unit = rpcs, *links = rpcs + unit_count, *next_link = links;
    struct workdir workdir;
    workdir.is_known = false;
    for (struct plan *plan = plans; plan < plans + count; plan++) {
        plan->units = next_unit;
        next_unit += plan->unit_count;
        prepare_units(plan, &workdir);
    }
    exchange(client, rpcs, unit_count, deadline);
    for (struct plan *plan = plans; plan < plans + count; plan++) {
        if (!plan->is_link)
            continue;
        plan->link = next_link++;
        plan->link->type = MESSAGE_COMPILE;
        plan->link->error = prepare_link(plan, &workdir);
    }
    if (next_link > links)
        exchange(client, links, (size_t)(next_link - links), deadline);
}

static void run_rounds(kcache_client *client, const char *requests, size_t stride, size_t count,
                       uint64_t features, uint64_t deadline, kcache_module **modules,
                       kcache_error **errors) {
    struct plan *plans = calloc(count, sizeof *plans);
    size_t unit_count = 0, link_count = 0;
    for (size_t i = 0; plans && i < count; i++) {
        plans[i].features = features;
        errors[i] = request_read(&plans[i].request, requests ? requests + i * stride : NULL);
        if (!errors[i])
            count_units(&plans[i]);
        unit_count += plans[i].unit_count;
        link_count += plans[i].is_link;
    }
    struct rpc *rpcs = plans ? calloc(unit_count + link_count + 1, sizeof *rpcs) : NULL;
    if (rpcs)
        run_plans(client, plans, count, rpcs, unit_count, deadline);
    for (size_t i = 0; i < count; i++) {
        if (!errors[i] && rpcs)
            conclude(&plans[i], &modules[i], &errors[i]);
        else if (!errors[i])
            errors[i] = error_no_memory();
    }
    for (size_t i = 0; rpcs && i < unit_count + link_count; i++)
        rpc_free(&rpcs[i]);
    free(rpcs);
    free(plans);
}

/* Renaming cannot follow a name into a header on disk or through ##, so what fails is tried as it
 * is. And a daemon of release 0.3 takes in-memory headers only inside the request. */
void batch_run(kcache_client *client, const char *requests, size_t stride, size_t count,
               kcache_module **modules, kcache_error **errors) {
    uint64_t deadline = deadline_in(client->timeout_ms);
    run_rounds(client, requests, stride, count, COMPILE_IN_PIECES, deadline, modules, errors);
    for (size_t i = 0; i < count; i++) {
        kcache_code code = errors[i] ? errors[i]->code : KCACHE_OK;
        kcache_request request = KCACHE_REQUEST_INIT;
        if (code == KCACHE_ERROR_COMPILE || code == KCACHE_ERROR_NOT_FOUND ||
            code == KCACHE_ERROR_LINK || code == KCACHE_ERROR_PROTOCOL)
            kcache_error_free(request_read(&request, requests + i * stride));
        if ((code == KCACHE_ERROR_PROTOCOL ? request.header_count : request.any_name_count) == 0)
            continue;
        if (code != KCACHE_ERROR_PROTOCOL)
            request.any_name_count = 0;
        kcache_error_free(errors[i]);
        errors[i] = NULL;
        run_rounds(client, (const char *)&request, 0, 1, 0, deadline, &modules[i], &errors[i]);
    }
}
