# The document review, on the example documents: remit eval run examples/evals/documents.yaml
version: 1
name: documents
workflow: remit.review.workflow:review_documents

# The checks read the packet from the run's record, so no folder is written.
results: {write_packet: {}}
approvals: [{tool: sign_off}]

scenarios:
  - id: complete-set
    inputs: [../documents/w2-orchard.pdf, ../documents/1099-int-bank.pdf, ../documents/1099-nec-studio.pdf]
    arguments: {out: packet, year: 2025, expect: [w2, 1099-int, 1099-nec]}
    checks:
      - {file: packet.json, select: questions, equals: []}
      - {file: packet.json, select: "totals[?name=='wages'].value", sum: 48250.00}
      - name: the tax withheld is that of the three forms
        file: packet.json
        select: "documents[].fields.federal_tax_withheld.value"
        sum: "totals[?name=='federal_tax_withheld'].value"
      - file: packet.json
        select: documents
        schema: {type: array, minItems: 3, items: {properties: {status: {const: accepted}}, required: [status]}}

  - id: missing-form
    inputs: [../documents/w2-orchard.pdf]
    arguments: {out: packet, expect: [w2, "1099-int:Example Savings Bank"]}
    checks:
      - {file: packet.json, select: "questions[].rule", equals: [missing_form]}
      - {file: packet.json, select: "questions[0].text", contains: Example Savings Bank}

  - id: unreadable-scan
    inputs: [../documents/receipt-smudged.jpg, ../documents/receipt-hardware.pdf]
    arguments: {out: packet}
    checks:
      - {file: packet.json, select: documents, contains: {file: receipt-smudged.jpg, status: unreadable}}
      - {file: packet.json, select: "questions[].document", contains: receipt-smudged.jpg}
      - {file: packet.json, select: "totals[].value", sum: 24.65}

  - id: malformed-number
    inputs: [../documents/1099-int-credit-union.pdf, ../documents/1099-int-bank.pdf]
    arguments: {out: packet}
    checks:
      - {file: packet.json, select: questions, contains: {rule: malformed, field: interest}}
      - {file: packet.json, select: "totals[?name=='interest'].value", sum: 412.37}

  - id: model-timeout
    inputs: [../documents/letter-from-designer.pdf, ../documents/invoice-printer.pdf]
    arguments: {out: packet}
    faults: [{model: timeout}]
    checks:
      - {file: packet.json, select: "questions[].rule", contains: model_failed}
      - {file: packet.json, select: "totals[].value", sum: 355.50}

  # These have no title, so the model's answers decide them.
  - id: untitled-invoice
    split: held-out
    inputs: [../documents/letter-from-designer.pdf]
    arguments: {out: packet}
    checks:
      - {file: packet.json, select: "documents[0].type", equals: invoice}
      - {file: packet.json, select: "totals[].value", sum: 740.00}

  - id: untitled-receipt
    split: held-out
    inputs: [../documents/cafe-slip.pdf]
    arguments: {out: packet}
    checks:
      - {file: packet.json, select: "documents[0].type", equals: receipt}
      - {file: packet.json, select: "totals[].value", sum: 12.25}

  - id: untitled-statement
    split: held-out
    inputs: [../documents/hosting-statement.pdf]
    arguments: {out: packet}
    checks:
      - {file: packet.json, select: "documents[0].type", equals: invoice}
      - {file: packet.json, select: "totals[].value", sum: 110.00}
