/* Users' tables as a parameter server's machine. A store without servers calls the same methods, with no
 * exchange and with the rows in the request itself. */
#pragma once

#include "trainer/ps/machine.h"

extern const pt_ps_machine pt_table_machine;
