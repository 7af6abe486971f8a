/*
 * Decides which of a run's places (places.h) may be spelled otherwise for the next asker.
 *
 * The spelling of a root may differ from a fresh compile's in line tables, in the text of an assert
 * and in the names of internal symbols. If it can have reached anything else, the root is pinned:
 * its spelling becomes part of the manifest, and the entry serves only those who have the same.
 * When in doubt a place is pinned, which can only cost a hit.
 */
#pragma once

#include "client/runs/launcher/manifest.h"

/* A place is the index of a root, or RENAMED_INPUT. */
enum { RENAMED_INPUT = MOST_ROOTS, PLACES };

struct pins {
    struct run_manifest *manifest;
    bool is_pinned[PLACES];
    bool is_in_assert[PLACES];
    bool pins_outputs, pins_workdir;
    bool has_file_builtin; /* through which code gets a file's name after preprocessing */
};

/* For code with debug information, for relocatable code, and whenever nothing can be checked. */
void pins_pin_all(struct pins *pins);
/* Whether any place is left that more scanning could pin. */
bool pins_are_open(const struct pins *pins);

/* The run has read a file by a relative path. */
void pins_note_relative_path(struct pins *pins);

/* Scans what is the same for the next asker: a file that was read, a word or a variable's value. A
 * path that comes from there does not move with its root. */
void pins_scan_input(struct pins *pins, struct span text);
/* The same for a source or a header, which cannot name the target of a dependency file. */
void pins_scan_source(struct pins *pins, struct span text);

/* Scans preprocessed source for the strings that __FILE__ has become. It overwrites parts. */
void pins_scan_preprocessed(struct pins *pins, struct buffer *source);

/* Scans the data in PTX or an ELF file. Call it after pins_scan_preprocessed. */
void pins_scan_code(struct pins *pins, struct span code);

/* Scans any output for the names that are not replaced in it on a hit. */
void pins_scan_output(struct pins *pins, struct span output);

void pins_add_to_manifest(const struct pins *pins);
