// A loopback AMQP 1.0 peer that plays enough of Service Bus and Event Hubs for their SDK clients.
// Arguments: the port, the TLS port, and the files of the certificate and its key.
// Entities exist from their first use, unless their name starts with "missing".
'use strict';
const crypto = require('node:crypto');
const fs = require('node:fs');
const rhea = require('rhea');

const { wrap_array: array, wrap_int: int, wrap_long: long } = rhea.types;
const MAX_DELIVERIES = 10, PARTITIONS = ['0', '1', '2', '3'];
const STRING = 0xa1, TIMESTAMP = 0x83, SETTLED = 1;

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
const queue = registry((name) => new Queue(name));

class Queue {
  constructor(name) {
    Object.assign(this, { name, entries: [], head: 0, returned: [], links: new Set() });
  }

  add(message) {
    this.entries.push({ message, sequence: this.entries.length + 1, at: new Date(), failures: 0 });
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
    locks.set(token, { queue: this, entry, timer: setTimeout(() => settle(token, 'abandoned'), lockMs(entry)) });
    link.sent++;
    link.send({
      ...entry.message,
      delivery_count: entry.failures,
      message_annotations: {
        'x-opt-sequence-number': long(entry.sequence), 'x-opt-enqueued-time': entry.at, 'x-opt-locked-until': new Date(Date.now() + lockMs(entry)),
      },
    }, tag).token = token;
  }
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

class Partition {
  events = [];
  links = new Set();

  add(message) {
    const sequence = this.events.length;
    const annotations = { 'x-opt-sequence-number': long(sequence), 'x-opt-offset': String(sequence * 100), 'x-opt-enqueued-time': new Date() };
    this.events.push(rhea.message.encode({ ...message, message_annotations: annotations }));
    this.pump();
  }

  attach(link, group) {
    const selector = Object.values(link.source.filter)[0].value;
    const [, field, value] = /x-opt-(offset|sequence-number) > '(.*)'/.exec(selector);
    link.next = value === '@latest' ? this.events.length : Math.floor(value / (field === 'offset' ? 100 : 1)) + 1;
    link.group = group;
    link.local.attach.snd_settle_mode = SETTLED;
    for (const other of this.links) {
      if (other.group === group && link.properties?.['com.microsoft:epoch'] !== undefined) {
        this.links.delete(other);
        other.close({ condition: 'amqp:link:stolen', description: 'A receiver with the same or a higher epoch took over.' });
      }
    }
  }

  pump() {
    for (const link of this.links) {
      for (; hasRoom(link) && link.next < this.events.length; link.sent++) link.send(this.events[link.next++], undefined, 0);
    }
  }
}

// Requests to $cbs and $management. Each gives a status and a body.

function answer({ application_properties: request, body }) {
  const token = body?.['lock-tokens']?.[0].toString('hex');
  switch (request.type ?? request.operation) {
    case 'jwt':
    case 'servicebus.windows.net:sastoken':
      return [body.includes('skn=revoked') ? 401 : 200];
    case 'com.microsoft:renew-lock':
      if (!locks.has(token) || locks.get(token).entry.message.application_properties?.refuseRenewal) return [410];
      locks.get(token).timer.refresh();
      return [200, { expirations: array([Date.now() + lockMs(locks.get(token).entry)], TIMESTAMP) }];
    case 'com.microsoft:update-disposition': {
      const reason = { DeadLetterReason: body['deadletter-reason'], DeadLetterErrorDescription: body['deadletter-description'] };
      return [settle(token, body['disposition-status'], reason) ? 200 : 410];
    }
    case 'com.microsoft:eventhub':
      if (request.name.startsWith('missing')) return [404];
      return [200, { name: request.name, created_at: new Date(0), georeplication_factor: int(1), partition_ids: array(PARTITIONS, STRING) }];
    case 'com.microsoft:partition': {
      const last = partition(`${request.name}/${request.partition}`).events.length - 1;
      return [200, {
        name: request.name, partition: request.partition, begin_sequence_number: long(0), last_enqueued_sequence_number: long(last),
        last_enqueued_offset: String(last * 100), last_enqueued_time_utc: new Date(), is_partition_empty: last < 0,
      }];
    }
    default:
      return [501];
  }
}

const isService = (address) => /\$(cbs|management)$/.test(address);

function destination(address) {
  const [, hub, id] = /^(.*)\/Partitions\/(.*)$/.exec(address) ?? [];
  if (hub) return partition(`${hub}/${id}`);
  return queue(address.startsWith('topic') ? `${address}/Subscriptions/all` : address);
}

const peer = rhea.create_container({ autosettle: false, treat_modified_as_released: false, tcp_no_delay: true });
peer.sasl_server_mechanisms.enable_anonymous();

function mirror(link) {
  link.set_source({ address: link.source?.address ?? link.name });
  link.set_target({ address: link.target?.address ?? link.name });
  const { snd_settle_mode, rcv_settle_mode } = link.remote.attach;
  Object.assign(link.local.attach, { snd_settle_mode, rcv_settle_mode, max_message_size: 1 << 20 });
}

peer.on('receiver_open', ({ receiver }) => mirror(receiver));

peer.on('sender_open', ({ sender }) => {
  mirror(sender);
  const { address } = sender.source;
  if (isService(address)) {
    sender.local.attach.snd_settle_mode = SETTLED;
  } else if (address.startsWith('missing')) {
    sender.close({ condition: 'amqp:not-found', description: `The messaging entity '${address}' could not be found.` });
  } else {
    const [, hub, group, id] = /^(.*)\/ConsumerGroups\/(.*)\/Partitions\/(.*)$/.exec(address) ?? [];
    sender.sent = 0;
    sender.entity = hub ? partition(`${hub}/${id}`) : queue(address);
    sender.entity.attach?.(sender, group);
    sender.entity.links.add(sender);
  }
});

peer.on('message', ({ receiver, connection, message, format }) => {
  const { address } = receiver.target;
  if (isService(address)) {
    const [status, body] = answer(message);
    connection.find_sender((link) => link.target?.address === message.reply_to)?.send({
      correlation_id: message.message_id, body, application_properties: { 'status-code': int(status), 'status-description': `status ${status}` },
    });
  } else if (format) { // A batch: each data section is a message.
    const { content } = rhea.message.decode(message).body;
    for (const encoded of [content].flat()) destination(address).add(rhea.message.decode(encoded));
  } else {
    destination(address).add(message);
  }
});

for (const [outcome, how] of Object.entries({ accepted: 'completed', modified: 'abandoned', released: 'released', rejected: 'suspended' })) {
  peer.on(outcome, ({ delivery }) => {
    const held = settle(delivery.token, how, delivery.remote_state.error?.info);
    delivery.update(true, (held ? rhea.message.accepted() : rhea.message.rejected({ error: { condition: 'com.microsoft:message-lock-lost' } })).described());
    delivery.remote_settled = true; // The client says no more, and rhea would keep the delivery until its buffer filled.
  });
}

const forget = (link) => link.entity?.links.delete(link);
peer.on('sendable', ({ sender }) => sender.entity?.pump());
peer.on('sender_close', ({ sender }) => forget(sender));
for (const end of ['connection_close', 'disconnected']) peer.on(end, ({ connection }) => connection.each_sender(forget));
peer.on('error', (error) => console.error(error));

const [port, securePort, certificate, key] = process.argv.slice(2);
peer.listen({ host: '127.0.0.1', port: securePort, transport: 'tls', cert: fs.readFileSync(certificate), key: fs.readFileSync(key) })
  .on('listening', () => peer.listen({ host: '127.0.0.1', port }));
