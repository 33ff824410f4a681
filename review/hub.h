/* The review instance's side of review/wire.h. Each replica that connects gets a process, which keeps its
 * news in this database, sends it the approvals, and stands in for it at an address that commands find
 * (proxy/rendezvous.h). So `postern review`, `ps` and the console see it as one more proxy of this machine.
 */
#pragma once

/* Until `porter`, a socket, ends. */
void hub_serve(int listener, int porter);
