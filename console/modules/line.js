// The way to the server; console/calls.h lists what can be asked.

/**
 * Moves a token from the address to this tab's own storage. Tells whether there was one.
 */
export function takeToken() {
  const token = /^#token=(\w+)/.exec(location.hash)?.[1];
  if (!token) return false;
  sessionStorage.setItem('token', token);
  history.replaceState(null, '', '/');
  return true;
}

const token = () => sessionStorage.getItem('token') ?? '';

/** Whether the server is there, and refuses the token. */
export async function isRefused() {
  const answer = await fetch('/access', { headers: { Authorization: `Bearer ${token()}` } }).catch(() => null);
  return answer?.status === 401;
}

export class Disconnected extends Error {
  message = 'The console cannot be reached.';
}

/** One WebSocket, on which requests take turns. It connects when needed, and never repeats a request. */
export class Line {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();

  /**
   * @param {string} call
   * @param {object} [fields]
   * @returns {Promise<any>}
   */
  ask(call, fields) {
    const answer = this.#last.then(() => this.#exchange(JSON.stringify({ call, ...fields })));
    this.#last = answer.catch(() => {});
    return answer;
  }

  /** @param {string} request */
  #exchange(request) {
    if (this.#socket?.readyState !== WebSocket.OPEN) {
      this.#socket = new WebSocket(`${location.origin.replace('http', 'ws')}/`, ['postern', `token.${token()}`]);
    }
    const socket = this.#socket;
    return new Promise((resolve, reject) => {
      socket.onclose = () => reject(new Disconnected());
      socket.onmessage = ({ data }) => {
        const { result, error } = JSON.parse(data);
        if (error === undefined) resolve(result);
        else reject(new Error(error));
      };
      if (socket.readyState === WebSocket.OPEN) socket.send(request);
      else socket.onopen = () => socket.send(request);
    });
  }
}

/** For what the user does, so that it waits behind no search and no poll. */
export const actions = new Line();

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
