// The dialog that retries a failed job with another payload.
"use strict";

// editPayload starts from the payload as the page shows it. It sends the text as typed, since a browser's numbers
// would round a long one.
function editPayload({ id, at }) {
  const visit = new Visit($("#edit"));
  const field = visit.form.elements.payload;
  field.value = $("#payload pre").textContent;
  field.setSelectionRange(0, 0);
  field.scrollTop = 0;
  visit.onSubmit(async () => {
    try {
      JSON.parse(field.value);
    } catch (error) {
      throw new Error("The payload is not JSON. " + error.message);
    }
    await call(`api/jobs/${id}/payload`, `{"at": ${JSON.stringify(at)}, "payload": ${field.value}}`);
    await visit.end("Retried the job with its new payload.");
  });
}
