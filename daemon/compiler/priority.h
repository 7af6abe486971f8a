#pragma once

/* Lets a hit have a core at once, even while every core compiles. The process must lead a session.
 */
void priority_lower(void);
