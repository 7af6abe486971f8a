#pragma once

/*
 * A fork starts with its heap copy-on-write and its code unmapped, which costs a small compile a
 * third of its time. This takes those faults ahead, and stops as soon as `socket` has a job.
 */
void prefault_until_readable(int socket);
