/* Runs a child in such a way that to the outside, signals and all, this process is that child. */
#pragma once

/* Runs `body(argument)` in a child, and returns its wait status, or -1 if it cannot be started. */
int supervise(int (*body)(char **), char **argument);

/* Returns its exit status, or dies of its signal. */
int end_like(int wait_status);
