#include "daemon/compiler/header_pieces.h"

#include "proto/cuda/source_text.h"
#include "proto/virtual_paths.h"

static bool fetch_text(struct span names, file_source source, struct buffer *text) {
    for (struct piece_path path; piece_next(&names, &path);) {
        struct probed_message piece;
        source(path.text, &piece);
        if (piece.state != FILE_REGULAR)
            return false;
        buffer_append(text, piece.contents);
    }
    return names.size == 0;
}

bool header_pieces_fetch(const struct job_message *job, file_source source, struct buffer *headers,
                         struct product *product) {
    SCOPED_BUFFER(text);
    struct named_text header;
    for (struct span rest = job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header); text.size = 0) {
        SCOPED_BUFFER(cleaned);
        SCOPED_BUFFER(problem);
        if (!fetch_text(header.text, source, &text))
            return product_fail(product, FAILURE_PROTOCOL,
                                "the client did not send the in-memory header %s",
                                header.name.data);
        header.text = buffer_span(&text);
        if (!(job->flags & COMPILE_RAW) &&
            !source_text_clean(&header.text, &cleaned, header.name, &problem))
            return product_fail(product, FAILURE_INVALID, "%s", buffer_text(&problem));
        wire_list_add_message(headers, &named_text_schema, &header);
    }
    return true;
}
