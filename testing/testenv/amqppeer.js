// A loopback AMQP 1.0 peer that plays enough of Service Bus and Event Hubs for their SDK clients.
// Arguments: the port, the TLS port, and the files of the certificate and its key.
// Entities exist from their first use. The start of a name gives one its nature:
//   missing: it does not exist            sessions: it requires sessions
//   deduplicated: it is partitioned, and detects duplicates
// A message to the address "control" changes the entity in its body: see commands.
'use strict';
const crypto = require('node:crypto');
const fs = require('node:fs');
const rhea = require('rhea');

const { wrap_array: array, wrap_described: described, wrap_int: int, wrap_long: long } = rhea.types;
const MAX_DELIVERIES = 10, PARTITIONS = ['0', '1', '2', '3'];
const STRING = 0xa1, TIMESTAMP = 0x83, SETTLED = 1;
const SESSION_FILTER = 'com.microsoft:session-filter', SESSION_FILTER_CODE = 0x137000000c;
const SESSION_LOCK_MS = 2000, SESSION_WAIT_MS = 1000; // The service's are a minute each.

function registry(create) {
  const all = new Map();
  return (name) => {
    const key = name.toLowerCase();
    if (!all.has(key)) all.set(key, create(key));
    return all.get(key);
  };
}

// rhea takes credit when a transfer is written, not when it is queued.
const hasRoom = (link) => link.is_open() && link.sendable() && link.sent < link.delivery_count + link.credit;

// Service Bus: peek-lock, delivery counts and dead letters.

const lockMs = (entry) => (entry.message.application_properties?.shortLock ? 2000 : 5000);
const locks = new Map(); // By token, in hex.
const queue = registry((name) => (requiresSessions(name) ? new Sessions(name) : new Queue(name)));
const requiresSessions = (name) => name.startsWith('sessions') && !name.endsWith('$deadletterqueue');
let lastSequence = 0;

class Queue {
  constructor(name) {
    Object.assign(this, { name, entries: [], head: 0, returned: [], links: new Set() });
  }

  add(message) {
    this.entries.push({ message, sequence: ++lastSequence, at: new Date(), failures: 0 });
    this.pump();
  }

  pump() {
    for (const link of this.links) {
      while (hasRoom(link) && (this.returned.length || this.head < this.entries.length)) {
        const entry = this.returned.shift() ?? this.entries[this.head];
        if (entry === this.entries[this.head]) this.entries[this.head++] = null;
        this.deliver(link, entry);
      }
    }
  }

  deliver(link, entry) {
    const tag = crypto.randomBytes(16); // A GUID in .NET's byte order.
    const token = Buffer.from([3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15].map((i) => tag[i])).toString('hex');
    // A session's lock covers its messages.
    const timer = link.sessionId ? null : setTimeout(() => settle(token, 'abandoned'), lockMs(entry));
    locks.set(token, { queue: this, entry, timer });
    link.sent++;
    link.send({
      ...entry.message,
      delivery_count: entry.failures,
      message_annotations: {
        ...entry.message.message_annotations,
        'x-opt-sequence-number': long(entry.sequence), 'x-opt-enqueued-time': entry.at, 'x-opt-locked-until': new Date(Date.now() + lockMs(entry)),
      },
    }, tag).token = token;
  }
}

// Sessions is an entity whose messages are in one queue for each session. A link locks one of those.
class Sessions {
  sessions = new Map();
  waiting = new Set(); // Links that have asked for the next session.

  constructor(name) {
    this.name = name;
  }

  add(message) {
    if (!this.sessions.has(message.group_id)) this.sessions.set(message.group_id, new Queue(this.name));
    this.sessions.get(message.group_id).add(message);
    this.offer();
  }

  // The answer to the link's attach is held back until there is a session for it.
  accept(link) {
    link._process = () => {};
    link.timer = setTimeout(() => {
      this.answer(link);
      refuse(link, 'com.microsoft:timeout', 'No session was available in time.');
    }, SESSION_WAIT_MS);
    link.leave = () => this.answer(link);
    this.waiting.add(link);
    this.offer();
  }

  answer(link) {
    this.waiting.delete(link);
    clearTimeout(link.timer);
    delete link._process;
    link.connection._register();
  }

  offer() {
    for (const [id, session] of this.sessions) {
      const [link] = this.waiting;
      if (link && !session.holder && (session.returned.length || session.head < session.entries.length)) this.lock(link, id, session);
    }
  }

  lock(link, id, session) {
    this.answer(link);
    link.set_source({ address: link.source.address, filter: { [SESSION_FILTER]: described(id, SESSION_FILTER_CODE) } });
    link.local.attach.properties = { 'com.microsoft:locked-until-utc': ticks(Date.now() + SESSION_LOCK_MS) };
    Object.assign(link, { sessionId: id, entity: session, leave: () => this.unlock(session, link, 'released') });
    link.timer = setTimeout(() => this.expire(id), SESSION_LOCK_MS);
    session.holder = link;
    session.links.add(link);
  }

  expire(id) {
    const session = this.sessions.get(id), link = session.holder;
    link?.close({ condition: 'com.microsoft:session-lock-lost', description: 'The session lock has expired.' });
    if (link) this.unlock(session, link, 'abandoned');
  }

  unlock(session, link, how) {
    if (session.holder !== link) return;
    clearTimeout(link.timer);
    session.holder = null;
    session.links.delete(link);
    for (const [token, lock] of locks) if (lock.queue === session) settle(token, how);
    this.offer();
  }

  // renew returns false unless the named link holds the session.
  renew(id, linkName) {
    const holder = this.sessions.get(id)?.holder;
    return holder?.name === linkName && Boolean(holder.timer.refresh());
  }
}

// ticks returns a time as .NET counts it, which is too large for a number.
function ticks(ms) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64BE(BigInt(ms) * 10000n + 621355968000000000n);
  return long(bytes);
}

// settle returns false if the lock is lost.
function settle(token, how, reason) {
  const lock = locks.get(token);
  if (!lock) return false;
  locks.delete(token);
  clearTimeout(lock.timer);
  const { entry } = lock;
  if (how === 'abandoned' && ++entry.failures === MAX_DELIVERIES) [how, reason] = ['suspended', { DeadLetterReason: 'MaxDeliveryCountExceeded' }];
  if (how === 'suspended') {
    queue(`${lock.queue.name}/$DeadLetterQueue`).add({ ...entry.message, application_properties: { ...entry.message.application_properties, ...reason } });
  } else if (how !== 'completed') {
    lock.queue.returned.push(entry);
    lock.queue.pump();
  }
  return true;
}

// Event Hubs: partitions, start positions and owner levels. An offset is 100 times the sequence number.

const partition = registry(() => new Partition());
const hubs = registry(() => ({ createdAt: new Date(0), geoReplicated: false }));

class Partition {
  events = []; // By sequence number. Null where one has been removed.
  first = 0; // The first that retention has left.
  links = new Set();

  add(message) {
    const sequence = this.events.length, at = new Date();
    const annotations = {
      ...message.message_annotations,
      'x-opt-sequence-number': long(sequence), 'x-opt-offset': String(sequence * 100), 'x-opt-enqueued-time': at,
    };
    const encoded = rhea.message.encode({ ...message, message_annotations: annotations });
    this.events.push({ encoded, at, key: annotations['x-opt-partition-key'] });
    this.pump();
  }

  // start returns the sequence number at which a selector starts, or else the condition and text of a refusal.
  start(selector, hub) {
    const [, field, operator, value] = /x-opt-(\S+) (>=?) '(.*)'/.exec(selector);
    if (value === '@latest') return this.events.length;
    if (value === '-1') return 0;
    if (field === 'enqueued-time') return this.events.findLastIndex((event) => event && event.at < Number(value)) + 1;
    if (field === 'offset' && hub.geoReplicated) return ['com.microsoft:georeplication:invalid-offset', 'The offset has an old form.'];
    const scale = field === 'offset' ? 100 : 1, last = this.events.length - 1, name = field.replace('-', ' ');
    if (value / scale > last) {
      const text = `The supplied ${name} '${value}' is invalid. The last ${name} in the system is '${last * scale}'`;
      return ['com.microsoft:argument-out-of-range', text];
    }
    return operator === '>' ? Math.floor(value / scale) + 1 : Math.ceil(value / scale);
  }

  attach(link, group, hub) {
    const start = this.start(Object.values(link.source.filter)[0].value, hub);
    if (Array.isArray(start)) return refuse(link, ...start);
    Object.assign(link, { next: start, group, entity: this });
    link.local.attach.snd_settle_mode = SETTLED;
    for (const other of this.links) {
      if (other.group === group && link.properties?.['com.microsoft:epoch'] !== undefined) {
        this.links.delete(other);
        other.close({ condition: 'amqp:link:stolen', description: 'A receiver with the same or a higher epoch took over.' });
      }
    }
    this.links.add(link);
  }

  pump() {
    for (const link of this.links) {
      for (; hasRoom(link) && link.next < this.events.length; link.next++) {
        if (!this.events[link.next]) continue;
        link.sent++;
        link.send(this.events[link.next].encoded, undefined, 0);
      }
    }
  }

  compact() {
    const latest = new Map(this.events.map((event) => [event?.key, event]));
    this.events = this.events.map((event) => (event?.key === undefined || latest.get(event.key) === event ? event : null));
  }

  expire() {
    this.events.fill(null);
    this.first = this.events.length;
  }

  clear() {
    for (const link of this.links) link.close({ condition: 'amqp:link:detach-forced' });
    Object.assign(this, new Partition());
  }
}

const partitionsOf = (hub) => PARTITIONS.map((id) => partition(`${hub}/${id}`));

// What a test can do to an entity, by the subject of its message.
const refusals = new Map(); // The condition with which an entity refuses new links, by name.
const commands = {
  disable: (name) => refusals.set(name, 'com.microsoft:entity-disabled'),
  forbid: (name) => refusals.set(name, 'amqp:unauthorized-access'), // As when a role is missing.
  allow: (name) => refusals.delete(name),
  expireSessions: (name) => [...queue(name).sessions.keys()].forEach((id) => queue(name).expire(id)),
  compact: (name) => partitionsOf(name).forEach((p) => p.compact()),
  expire: (name) => partitionsOf(name).forEach((p) => p.expire()),
  geoReplicate: (name) => { hubs(name).geoReplicated = true; },
  failOver: (name) => partitionsOf(name).forEach((p) => p.clear()), // The other region's hub is as old, and empty.
  recreate: (name) => {
    commands.failOver(name);
    hubs(name).createdAt = new Date();
  },
};

// Requests to $cbs and $management. Each gives a status and a body.

function answer({ application_properties: request, body }, entity) {
  const token = body?.['lock-tokens']?.[0].toString('hex');
  switch (request.type ?? request.operation) {
    case 'jwt':
    case 'servicebus.windows.net:sastoken':
      return [body.includes('skn=revoked') ? 401 : 200];
    case 'com.microsoft:renew-lock':
      if (!locks.has(token) || locks.get(token).entry.message.application_properties?.refuseRenewal) return [410];
      locks.get(token).timer.refresh();
      return [200, { expirations: array([Date.now() + lockMs(locks.get(token).entry)], TIMESTAMP) }];
    case 'com.microsoft:renew-session-lock':
      if (!queue(entity).renew(body['session-id'], request['associated-link-name'])) return [410];
      return [200, { expiration: new Date(Date.now() + SESSION_LOCK_MS) }];
    case 'com.microsoft:peek-message': // Only its success matters to a consumer.
      return [204];
    case 'com.microsoft:update-disposition': {
      const reason = { DeadLetterReason: body['deadletter-reason'], DeadLetterErrorDescription: body['deadletter-description'] };
      return [settle(token, body['disposition-status'], reason) ? 200 : 410];
    }
    case 'com.microsoft:eventhub':
      if (request.name.startsWith('missing')) return [404];
      return [200, {
        name: request.name, created_at: hubs(request.name).createdAt, partition_ids: array(PARTITIONS, STRING),
        georeplication_factor: int(hubs(request.name).geoReplicated ? 2 : 1),
      }];
    case 'com.microsoft:partition': {
      const { first, events } = partition(`${request.name}/${request.partition}`), last = events.length - 1;
      return [200, {
        name: request.name, partition: request.partition, begin_sequence_number: long(first), last_enqueued_sequence_number: long(last),
        last_enqueued_offset: String(last * 100), last_enqueued_time_utc: new Date(), is_partition_empty: last < first,
      }];
    }
    default:
      return [501];
  }
}

const isService = (address) => /\$(cbs|management)$/.test(address);

function destination(address, message) {
  const [, hub, id] = /^(.*)\/Partitions\/(.*)$/.exec(address) ?? [];
  if (hub) return partition(`${hub}/${id}`);
  if (address.startsWith('hub')) {
    const key = message.message_annotations?.['x-opt-partition-key'] ?? crypto.randomUUID();
    return partitionsOf(address)[crypto.createHash('sha256').update(key).digest()[0] % PARTITIONS.length];
  }
  return queue(address.startsWith('topic') ? `${address}/Subscriptions/all` : address);
}

// objection returns why the service would refuse these messages of one transfer, if it would.
function objection(address, messages) {
  const differ = (field) => new Set(messages.map((message) => message[field])).size > 1;
  if (requiresSessions(address) && messages.some((message) => !message.group_id)) return 'The SessionId was not set on a message.';
  if (requiresSessions(address) && differ('group_id')) return 'The messages of a batch must have one SessionId.';
  if (address.startsWith('deduplicated') && differ('message_id')) return 'Batching messages with distinct MessageIds is not supported.';
}

function store(address, messages) {
  for (const message of messages) {
    if (message.application_properties?.batchSize !== undefined) message.application_properties.batchSize = messages.length;
    const add = () => destination(address, message).add(message);
    const wait = message.message_annotations?.['x-opt-scheduled-enqueue-time'] - Date.now();
    if (wait > 0) setTimeout(add, wait);
    else add();
  }
}

// refuse answers an attach as the service does: with no source and no target, and then a detach that says why.
function refuse(link, condition, description) {
  Object.assign(link.local.attach, { source: undefined, target: undefined });
  link.close({ condition, description });
}

// admits refuses a link to an entity that cannot be used.
function admits(link, address) {
  const [name] = address.split('/');
  if (name.startsWith('missing')) refuse(link, 'amqp:not-found', `The messaging entity '${address}' could not be found.`);
  else if (refusals.has(name)) refuse(link, refusals.get(name), `The messaging entity '${address}' cannot be used.`);
  else return true;
  return false;
}

const peer = rhea.create_container({ autoaccept: false, autosettle: false, treat_modified_as_released: false, tcp_no_delay: true });
peer.sasl_server_mechanisms.enable_anonymous();

function mirror(link) {
  link.set_source({ address: link.source?.address ?? link.name });
  link.set_target({ address: link.target?.address ?? link.name });
  const { snd_settle_mode, rcv_settle_mode } = link.remote.attach;
  Object.assign(link.local.attach, { snd_settle_mode, rcv_settle_mode, max_message_size: 1 << 20 });
}

peer.on('receiver_open', ({ receiver }) => {
  mirror(receiver);
  if (!isService(receiver.target.address)) admits(receiver, receiver.target.address);
});

peer.on('sender_open', ({ sender }) => {
  mirror(sender);
  const { address, filter } = sender.source;
  if (isService(address)) {
    sender.local.attach.snd_settle_mode = SETTLED;
    return;
  }
  if (!admits(sender, address)) return;
  const [, hub, group, id] = /^(.*)\/ConsumerGroups\/(.*)\/Partitions\/(.*)$/.exec(address) ?? [];
  const wantsSession = SESSION_FILTER in (filter ?? {});
  sender.sent = 0;
  if (hub) {
    partition(`${hub}/${id}`).attach(sender, group, hubs(hub));
  } else if (wantsSession !== requiresSessions(address.toLowerCase())) {
    refuse(sender, 'amqp:not-allowed', 'The entity and the receiver must agree on sessions.');
  } else if (wantsSession) {
    queue(address).accept(sender);
  } else {
    sender.entity = queue(address);
    sender.entity.links.add(sender);
  }
});

peer.on('message', ({ receiver, connection, delivery, message, format }) => {
  const { address } = receiver.target;
  if (isService(address)) {
    const [status, body] = answer(message, address.replace('/$management', ''));
    connection.find_sender((link) => link.target?.address === message.reply_to)?.send({
      correlation_id: message.message_id, body, application_properties: { 'status-code': int(status), 'status-description': `status ${status}` },
    });
  } else if (address === 'control') {
    commands[message.subject](String(message.body.content));
  } else {
    // In a batch, each data section is a message.
    const messages = format ? [rhea.message.decode(message).body.content].flat().map(rhea.message.decode) : [message];
    const description = objection(address, messages);
    if (description) return delivery.reject({ condition: 'amqp:not-allowed', description });
    store(address, messages);
  }
  delivery.accept();
});

for (const [outcome, how] of Object.entries({ accepted: 'completed', modified: 'abandoned', released: 'released', rejected: 'suspended' })) {
  peer.on(outcome, ({ delivery }) => {
    const held = settle(delivery.token, how, delivery.remote_state.error?.info);
    delivery.update(true, (held ? rhea.message.accepted() : rhea.message.rejected({ error: { condition: 'com.microsoft:message-lock-lost' } })).described());
    delivery.remote_settled = true; // The client says no more, and rhea would keep the delivery until its buffer filled.
  });
}

function forget(link) {
  link.entity?.links.delete(link);
  link.leave?.();
}

peer.on('sendable', ({ sender }) => sender.entity?.pump());
peer.on('sender_close', ({ sender }) => forget(sender));
for (const end of ['connection_close', 'disconnected']) peer.on(end, ({ connection }) => connection.each_sender(forget));
peer.on('error', (error) => console.error(error));

const [port, securePort, certificate, key] = process.argv.slice(2);
peer.listen({ host: '127.0.0.1', port: securePort, transport: 'tls', cert: fs.readFileSync(certificate), key: fs.readFileSync(key) })
  .on('listening', () => peer.listen({ host: '127.0.0.1', port }));
