/* Statistics as text and as JSON. */
#pragma once

#include "base/settings.h"

void stats_write(enum stats_format format);
