openapi: 3.1.0
info: { title: Billing, version: "1" }
servers:
  - url: https://billing.example.com/v1
paths:
  /orgs/{org_id}/invoices:
    get:
      operationId: listInvoices
      summary: List invoices
      tags: [invoices]
      parameters:
        - { name: state, in: query, schema: { type: string, enum: [open, paid] } }
        - { name: page, in: query, schema: { type: integer, minimum: 1 } }
  /orgs/{org_id}/invoices/{id}/refunds:
    post:
      operationId: refund
      summary: Refund an invoice
      tags: [invoices]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount]
              properties:
                amount: { type: integer, minimum: 1, description: In cents. }
  /admin/orgs:
    get:
      operationId: listOrgs
      summary: List every organization
      tags: [admin]
