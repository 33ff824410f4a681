// The shapes of what the server sends. Only the type checker reads this file.

/**
 * A line of the log; see docs/log.md.
 * @typedef {{ id: string, time: string, decision: string, layer?: string, phase?: string, sandbox?: string,
 *   binary?: string, script?: string, host?: string, port?: number, address?: string, method?: string, path?: string,
 *   rpc_method?: string, tool?: string, operation_type?: string, operation_name?: string, code?: string,
 *   reason?: string, error?: string, credentials?: string[], finding?: boolean, status?: number, lineage?: string,
 *   bytes_sent?: number, bytes_received?: number, duration_ms?: number } & Record<string, unknown>} LogRecord
 */

/**
 * See console/feed.h.
 * @typedef {{ rows: LogRecord[], bars: number[][], totals: number[], read: number, damaged: number,
 *   caught_up: boolean, partial: boolean }} News
 */

/**
 * See review/why.h.
 * @typedef {{ match: string,
 *   call?: { tool?: string, command?: string, intent?: string, text?: string, prompt?: string },
 *   programs?: { pid: number, path: string, command?: string, tied?: boolean, omitted?: number }[] }} Lineage
 */

/**
 * See review/review.h for these four.
 * @typedef {{ id: string, time: number, request: string, reason?: string, arguments?: unknown, query?: string,
 *   body?: string }} Sample
 * @typedef {{ scope: string, diff?: string, token?: string, obstacle?: string }} Choice
 * @typedef {{ id: string, kind: string, status: string, summary: string, binary?: string, host: string, port: number,
 *   count: number, first: number, last: number, intent?: string, file?: string, cause?: string, deadline?: number,
 *   on_timeout?: string, escalated?: boolean, sandboxes?: { name: string, id: string, running: boolean }[],
 *   decisions?: string[],
 *   risks?: { code: string, text: string }[], samples?: Sample[], choices?: Choice[], why?: Lineage }} Item
 * @typedef {{ id: string, action: string, subject: string, summary?: string, host?: string, binary?: string,
 *   time: number, user?: string, uid?: number, scope?: string, expires?: number, reason?: string, diff?: string,
 *   file?: string, automatic?: string, undone?: unknown }} Verdict
 */

/**
 * @typedef {{ id: string, name: string, state: string, command: string, pid: number, uid: number, started: number,
 *   connections: number, denied: number, labels?: Record<string, string>,
 *   sentinel?: { score: number, findings: number, quarantined: boolean },
 *   policy: { revision: number, hash: string, loaded: number, rules: number, ceiling: boolean } }} Sandbox
 * @typedef {{ time_us: number, sign: string, weight: number, program?: string, what?: string }} SentinelEvent
 * @typedef {{ log: string, sandboxes: Sandbox[], queue: Item[], problems: string[] }} Overview
 */

/**
 * One tab. `update` returns the number for its badge, and `find` goes to what another view linked to.
 * @typedef {{ title: string, root: HTMLElement, split: { focus(): void, step(by: number): void, back(): void },
 *   update(overview: Overview): number, find?(text: string): void, enter?(): void }} View
 * @typedef {{ go(view: string, text?: string): void, refresh(): Promise<void> }} Shell
 */

export {};
