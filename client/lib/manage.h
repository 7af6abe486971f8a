#pragma once

#include "client/lib/rpc.h"
#include "proto/manage.h"

/* Connects, and waits for the daemon to carry it out. The errand gets the report or the error. */
void order_carry_out(struct rpc *rpc, const struct manage_message *order);
